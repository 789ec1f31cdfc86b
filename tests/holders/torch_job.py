"""Leaks tensors in several ways at once."""

import copy
import functools

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._tensor import DeviceMesh, Shard, distribute_tensor

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
# PyTorch 2.1 has it only in that private module.
mesh = DeviceMesh("cpu", [0])
model = nn.Sequential(*(nn.Sequential(nn.Linear(64, 64), nn.GELU()) for _ in range(6)))
teacher = nn.Sequential(nn.Identity())
template = nn.Sequential(nn.Linear(100, 100))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
unused = torch.zeros(1, requires_grad=True)
total_loss = 0
rows, shards, copies, predictions = [], [], [], []


def watch(activation):
    teacher[0].register_forward_hook(lambda *_: activation)


for _ in range(30):
    loss = model(torch.randn(8, 64)).square().mean()
    loss.backward()
    total_loss += loss
    rows.append(torch.zeros(100, 128, dtype=torch.bfloat16)[0])
    shards.append(distribute_tensor(torch.zeros(16, 512), mesh, [Shard(1)]))
    copies.append(copy.deepcopy(template))
    predictions.append(template(torch.randn(200, 100)).sum())
    watch(torch.zeros(3000, dtype=torch.int64))
    unused.register_hook(functools.partial(print, torch.zeros(5000)))
    optimizer.step()

dist.destroy_process_group()
