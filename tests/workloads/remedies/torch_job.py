"""Leaks in PyTorch that have a rule. Arguments: a function's name, and a remedy to apply, if any."""

import contextlib
import sys

import torch
import torch.distributed as dist
from torch import nn

remedy = sys.argv[2] if len(sys.argv) > 2 else None
model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(4)))
optimizer = torch.optim.SGD(model.parameters(), lr=0)


def steps(count=60):
    for number in range(count):
        yield number
        optimizer.step()
        optimizer.zero_grad()


def train(rows=64):
    model(torch.ones(rows, 64, requires_grad=True)).sum().backward()


@contextlib.contextmanager
def one_rank():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def profiler():
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1) if remedy == "schedule" else None
    with torch.profiler.profile(schedule=schedule) as profile:
        for _ in steps():
            train()
            profile.step()


def unused_collectives():
    from torch.distributed._functional_collectives import all_reduce

    with one_rank():
        for _ in steps():
            train()
            result = all_reduce(torch.ones(128, 128), "sum", dist.group.WORLD)
            if remedy == "wait":
                result.wait()


def gradient_cycles():
    for _ in steps():
        points = torch.ones(64, 64, requires_grad=True)
        score = model(points).square().sum()
        if remedy == "grad":
            torch.autograd.grad(score, points, create_graph=True)
        else:
            score.backward(create_graph=True, inputs=[points])
        if remedy == "none":
            points.grad = None


def autocast():
    with torch.autocast("cpu") if remedy is None else contextlib.nullcontext():
        for _ in steps():
            with torch.autocast("cpu"):
                train(256)


def forward_hooks():
    for _ in steps():
        mask = torch.ones(64, 256)
        handle = model.register_forward_hook(lambda *_, mask=mask: None)
        train()
        if remedy == "remove":
            handle.remove()


def accumulator_hooks():
    accumulator = torch.autograd.graph.get_gradient_edge(model[0].weight)
    for _ in steps():
        mask = torch.ones(64, 256)
        handle = accumulator.node.register_hook(lambda *_, mask=mask: None)
        train()
        if remedy == "remove":
            handle.remove()


def parameter_groups():
    for _ in steps():
        prompt = torch.ones(256, 64, requires_grad=True)
        model(prompt).sum().backward()
        if remedy == "own":
            torch.optim.SGD([prompt]).step()
        else:
            optimizer.add_param_group({"params": [prompt]})


class Reducer:
    def __init__(self):
        self.bucket = torch.ones(256, 256)
        output = model[0].bias * 2
        self.handle = output.grad_fn.register_hook(lambda *_: self.bucket.zero_())
        self.loss = output.sum()


def native_hooks():
    for _ in steps():
        handle = Reducer().handle
        train()
        if remedy == "remove":
            handle.remove()


def tracing():
    traced = None
    for _ in steps(40):
        train()
        if traced is None or remedy != "once":
            traced = torch.jit.trace(model, torch.ones(1, 64), check_trace=False)


def process_groups():
    with one_rank():
        for _ in steps(40):
            train()
            group = dist.new_group([0])
            if remedy == "destroy":
                dist.destroy_process_group(group)


def sparse_gradient():
    table = nn.Embedding(1000, 64, sparse=True)
    for _ in steps(150):
        table(torch.arange(100)).sum().backward()
        if remedy == "zero":
            table.zero_grad()


def autograd_graphs():
    losses = []
    for _ in steps():
        loss = model(torch.ones(64, 64)).sum()
        losses.append(loss.detach() if remedy == "detach" else loss)


def tensor_views():
    rows, table = [], torch.zeros(60, 64)
    for number in steps():
        row = torch.ones(256, 64)[0]
        if remedy == "table":
            table[number] = row
        else:
            rows.append(row.clone() if remedy == "clone" else row)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
