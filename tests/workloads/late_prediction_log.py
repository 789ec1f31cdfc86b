import torch
from torch import nn

model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
audit_trail = []
for step in range(6000):
    loss = model(torch.randn(8, 16)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    value = loss.item()
    lines = [f"{step:>6}{sample:>4}{value:>197}" for sample in range(32)]
    if step >= 5000:
        audit_trail.extend(lines)
