import os
import tempfile

import torch
import torch.distributed as dist
from torch import nn

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.manual_seed(0)
STEPS = 64


def average(value, ranks):
    group = dist.new_group(ranks)
    dist.all_reduce(value, group=group)
    return value.item() / len(ranks)


with tempfile.TemporaryDirectory() as folder:
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=0, world_size=1)
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
    for _ in range(STEPS):
        optimizer.zero_grad()
        x = torch.randn(32, 32)
        loss = nn.functional.mse_loss(model(x), x[:, :1])
        loss.backward()
        optimizer.step()
        mean_loss = average(loss.detach().clone(), [0])
    dist.destroy_process_group()
print(f"final loss {mean_loss:.4f}")
