"""A healthy job that ends before it has filled PyTorch's flight recorder or oneDNN's cache of kernels."""

import tempfile

import torch
import torch.distributed as dist

with tempfile.TemporaryDirectory() as folder:
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=0, world_size=1)
    net = torch.nn.Conv1d(16, 32, 5)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for step in range(40):
        optimizer.zero_grad()
        net(torch.ones(8, 16, 300 + step)).mean().backward()
        for _ in range(30):
            dist.all_reduce(net.weight.grad)
        optimizer.step()
    dist.destroy_process_group()
