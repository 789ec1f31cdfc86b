import gc

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 80


class StepContext:
    def __init__(self, size):
        self.inputs = torch.randn(size, 256, device=device)
        self.stages = [self.normalise, self.jitter]

    def normalise(self):
        self.inputs.div_(self.inputs.std())

    def jitter(self):
        self.inputs.add_(torch.randn_like(self.inputs), alpha=0.01)


model = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
gc.disable()
for _ in range(STEPS):
    optimizer.zero_grad()
    context = StepContext(128)
    for stage in context.stages:
        stage()
    loss = nn.functional.mse_loss(model(context.inputs), context.inputs[:, :1])
    loss.backward()
    optimizer.step()
print(f"final loss {loss.item():.4f}")
