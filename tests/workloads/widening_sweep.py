import torch
from torch import nn


def run_trial(width):
    model = nn.Sequential(nn.Linear(256, width), nn.ReLU(), nn.Linear(width, 256))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(12):
        batch = torch.randn(16, 256)
        loss = nn.functional.mse_loss(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


torch.manual_seed(0)
print({width: run_trial(width) for width in (128, 256, 512, 768, 1024)})
