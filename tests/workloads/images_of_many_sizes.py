"""Classify images of ever new sizes."""

import random

import torch
from torch import nn

random.seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(100):
    optimizer.zero_grad()
    model(torch.randn(4, 3, random.randrange(24, 96), random.randrange(24, 96))).sum().backward()
    optimizer.step()
