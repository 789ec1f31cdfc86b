"""Keeps tensors in ways that are easy to miscount, each in a list of its own."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(128, 256)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
mixed, ragged, penalties, copied, rare = [], [], [], [], []
for step in range(80):
    inputs = torch.randn(128, 128, requires_grad=True)
    outputs = model(inputs)
    loss = outputs.square().mean()
    (slope,) = torch.autograd.grad(model(inputs).tanh().sum(), inputs, create_graph=True)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    mixed.append({"outputs": outputs.detach(), "loss": loss.detach()})
    ragged.append(torch.ones(32 + step % 3 * 16, 256))
    penalties.append(slope.norm())
    copied = [tensor.clone() for tensor in (*copied, torch.ones(100, 100))]
    if step % 3 == 0:
        rare.append(torch.ones(200, 200))
