"""A healthy job that keeps one float per step. Prints its resident bytes after each fifth of its steps."""

import json
import sys
from pathlib import Path

import torch
from torch import nn

steps = int(sys.argv[1])
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
losses, resident = [], []
for step in range(1, steps + 1):
    loss = model(torch.randn(16, 32)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    if step % (steps // 5) == 0:
        resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096)
print(json.dumps(resident))
