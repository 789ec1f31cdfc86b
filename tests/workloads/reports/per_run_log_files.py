import logging
import tempfile
from pathlib import Path

import torch
from torch import nn

log = logging.getLogger("sweep")
log.setLevel(logging.INFO)


def run(folder, seed):
    handler = logging.FileHandler(folder / f"seed-{seed}.log")
    log.addHandler(handler)
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(25):
        x = torch.randn(32, 16)
        loss = nn.functional.mse_loss(model(x), x[:, :1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    log.info("seed %d ended with loss %.4f", seed, loss.item())
    return loss.item()


with tempfile.TemporaryDirectory() as folder:
    print(min(run(Path(folder), seed) for seed in range(60)))
