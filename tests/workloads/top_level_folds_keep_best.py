import copy

import torch
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(256, 256)
best_loss, best_model = float("inf"), None

for fold in range(4):
    held_out = torch.arange(len(inputs)) % 4 == fold
    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3 * (fold + 1))
    for batch in inputs[~held_out].split(16):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()
    with torch.no_grad():
        loss = nn.functional.mse_loss(model(inputs[held_out]), inputs[held_out]).item()
    if loss < best_loss:
        best_loss, best_model = loss, copy.deepcopy(model)
print(f"best loss {best_loss:.4f}")
