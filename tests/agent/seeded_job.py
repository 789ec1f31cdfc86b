"""Prints the exact losses of a seeded training, and keeps data that no dump may hold."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.set_num_threads(2)
model = nn.Sequential(nn.Conv1d(4, 32, 3), nn.BatchNorm1d(32), nn.Dropout(), nn.Flatten(), nn.Linear(960, 5))
optimizer = torch.optim.AdamW(model.parameters())
samples = TensorDataset(torch.randn(480, 4, 32), torch.randint(5, (480,)))
kept = {}
for step, (inputs, labels) in enumerate(DataLoader(samples, batch_size=16, shuffle=True, num_workers=1)):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    optimizer.step()
    print(loss.item().hex())
    text = "".join(reversed("SESAME" * 4000))
    kept[text[:20] + str(step)] = text, torch.tensor(list(text.encode()), dtype=torch.uint8)
