import itertools

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Patches(Dataset):
    def __len__(self):
        return 50_000

    def __getitem__(self, index):
        return torch.randn(3, 32, 32), index % 10


def batches(loader):
    return itertools.cycle(loader)


def train(steps):
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    stream = batches(DataLoader(Patches(), batch_size=16, shuffle=True))
    for _ in range(steps):
        images, labels = next(stream)
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.3f}")


train(400)
