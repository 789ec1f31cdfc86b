import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(96, 96), nn.Tanh(), nn.Linear(96, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)


def freeze_small_weights(weight):
    mask = (weight.detach().abs() > 0.01).float()
    weight.register_hook(lambda gradient: gradient * mask)


for _ in range(60):
    freeze_small_weights(model[0].weight)
    optimizer.zero_grad()
    model(torch.randn(8, 96)).square().mean().backward()
    optimizer.step()
