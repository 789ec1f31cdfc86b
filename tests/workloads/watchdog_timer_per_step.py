"""Arms a watchdog before each step and never cancels it, so each step leaves a sleeping thread."""

import threading

import torch
from torch import nn

model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(80):
    watchdog = threading.Timer(1800, print, ["a step hangs"])
    watchdog.daemon = True
    watchdog.start()
    optimizer.zero_grad()
    model(torch.randn(16, 32)).square().mean().backward()
    optimizer.step()
