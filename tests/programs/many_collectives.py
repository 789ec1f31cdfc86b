"""A healthy job that ends before its collectives have filled PyTorch's flight recorder."""

import tempfile

import torch
import torch.distributed as dist

with tempfile.TemporaryDirectory() as folder:
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=0, world_size=1)
    weight = torch.nn.Parameter(torch.ones(8))
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for _ in range(50):
        optimizer.zero_grad()
        weight.sum().backward()
        for _ in range(30):
            dist.all_reduce(weight.grad)
        optimizer.step()
    dist.destroy_process_group()
