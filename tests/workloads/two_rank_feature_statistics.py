import os
import tempfile

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
import torch.multiprocessing as mp
from torch import nn

STEPS = 80


def train(rank, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = nn.parallel.DistributedDataParallel(nn.Linear(32, 128))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
    for _ in range(STEPS):
        optimizer.zero_grad()
        features = model(torch.randn(64, 32))
        loss = (features.std(0) - 1).square().mean()
        loss.backward()
        optimizer.step()
        gram = features.detach().T @ features.detach()
        pooled = collectives.all_reduce(gram, "sum", dist.group.WORLD)
        if rank == 0:
            energy = pooled.trace().item()
    dist.barrier()
    if rank == 0:
        print(f"feature energy {energy:.1f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, args=(f"{folder}/store",), nprocs=2, start_method="fork")
