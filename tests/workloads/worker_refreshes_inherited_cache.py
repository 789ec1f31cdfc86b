"""A forked worker replaces each cached sample that it inherited with a newly augmented one."""

import torch
from torch import nn


class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = [torch.randn(8192) for _ in range(400)]

    def __len__(self):
        return len(self.cache)

    def __getitem__(self, index):
        self.cache[index] = self.cache[index].flip(0)
        return self.cache[index]


model = nn.Linear(8192, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
for batch in torch.utils.data.DataLoader(Samples(), batch_size=4, num_workers=1):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
