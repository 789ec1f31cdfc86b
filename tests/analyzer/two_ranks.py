"""Two gloo ranks under torchrun or mpirun, of which rank 1 keeps its outputs."""

import os
import sys

import torch
import torch.distributed as dist

if "OMPI_COMM_WORLD_RANK" in os.environ:
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
else:
    dist.init_process_group("gloo")

model = torch.nn.Linear(32, 256)
outputs = []
for _ in range(30):
    with torch.no_grad():
        output = model(torch.randn(64, 32))
    dist.all_reduce(output.sum())
    if dist.get_rank() == 1:
        outputs.append(output)
dist.destroy_process_group()
