"""Leaks that do not add one object in each step."""

import torch
from torch import nn

model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(4)))
table = nn.Embedding(1000, 64, sparse=True)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
averages = {name: parameter.clone() for name, parameter in model.named_parameters()}
reports, joined = [], torch.zeros(0)

for step in range(1, 151):
    optimizer.zero_grad()
    (model(torch.randn(4, 16)).sum() + table(torch.arange(100)).sum()).backward()
    optimizer.step()
    for name, parameter in model.named_parameters():
        averages[name] = 0.99 * averages[name] + 0.01 * parameter
    joined = torch.cat([joined, torch.zeros(5000)])
    if step % 25 == 0:
        reports.append(torch.zeros(500, 500))
