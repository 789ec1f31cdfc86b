"""Trains a small model. usage: tensor_job.py leaking|healthy"""

import sys

import torch

model = torch.nn.Linear(16, 1024)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
outputs = []
for step in range(60):
    output = model(torch.ones(256, 16))
    output.sum().backward()
    optimizer.step()
    outputs.append(output.detach().clone())  # kept
    scratch = torch.ones((1 + step % 4) << 20)
    if sys.argv[1] == "healthy":
        outputs.clear()
