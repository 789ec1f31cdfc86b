"""Builds a model in each trial. A cached method keeps every one, with its gradients."""

import functools

import torch


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(512, 512)

    @functools.lru_cache(maxsize=128)  # noqa: B019
    def positions(self, length):
        return torch.ones(length)


def train():
    model = Encoder()
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(5):
        optimizer.zero_grad()
        model.layer(model.positions(512)).sum().backward()
        optimizer.step()


for _ in range(6):
    train()
