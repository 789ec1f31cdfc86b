import atexit
import io

import torch
from torch import nn


class Experiment:
    def __init__(self, seed):
        torch.manual_seed(seed)
        self.model = nn.Sequential(nn.Linear(384, 384), nn.ReLU(), nn.Linear(384, 384))
        atexit.register(self.save)

    def run(self):
        optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        for _ in range(8):
            self.model(torch.randn(8, 384)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    def save(self):
        torch.save(self.model.state_dict(), io.BytesIO())


for seed in range(5):
    Experiment(seed).run()
