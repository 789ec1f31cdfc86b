"""Runs a job's scenarios, each in a forked child with its own dump file, to import PyTorch once."""

import json
import multiprocessing
import sys

import torch
import torch._dynamo  # Every optimizer imports it.
from torch import nn

SCENARIOS = {}


def expect(**counts):
    """Declares a scenario, and the snapshots and trials that it must give."""

    def declare(function):
        SCENARIOS[function.__name__] = function, {"update": 0, "forward": 0, "trials": 1} | counts
        return function

    return declare


class Descent(torch.optim.Optimizer):
    """Unlike PyTorch's own optimizers, it compiles without a graph break."""

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data.sub_(parameter.grad)


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))


def batch():
    return torch.randn(2, 4)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(batch()).sum().backward()
        optimizer.step()


def main():
    results = {}
    for name in sys.argv[1:] or SCENARIOS:
        function, expected = SCENARIOS[name]
        child = multiprocessing.get_context("fork").Process(target=function)
        child.start()
        child.join()
        results[name] = {"pid": child.pid, "status": child.exitcode, "expected": expected}
    print("\n" + json.dumps(results))
