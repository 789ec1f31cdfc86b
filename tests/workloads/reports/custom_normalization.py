import torch
from torch import nn


class RunningNorm(nn.Module):
    def __init__(self, width, momentum=0.05):
        super().__init__()
        self.momentum = momentum
        self.scale = nn.Parameter(torch.ones(width))
        self.register_buffer("center", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def forward(self, x):
        if not self.training:
            return self.scale * (x - self.center) / self.spread
        mean, std = x.mean(0), x.std(0) + 1e-5
        self.center = torch.lerp(self.center, mean, self.momentum)
        self.spread = torch.lerp(self.spread, std, self.momentum)
        return self.scale * (x - mean) / std


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 2048), RunningNorm(2048), nn.ReLU(), nn.Linear(2048, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for _ in range(400):
    x = torch.randn(64, 32)
    loss = nn.functional.cross_entropy(model(x), x[:, :4].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
