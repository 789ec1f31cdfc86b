import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 80


class SinCos(torch.autograd.Function):
    @staticmethod
    def forward(ctx, angle):
        sin = angle.sin()
        cos = angle.cos()
        ctx.save_for_backward(sin, cos)
        return sin, cos

    @staticmethod
    def backward(ctx, grad_sin, grad_cos):
        sin, cos = ctx.saved_tensors
        return grad_sin * cos - grad_cos * sin


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.frequencies = nn.Linear(3, 128)
        self.head = nn.Linear(256, 1)

    def encode(self, points):
        return SinCos.apply(self.frequencies(points))

    def forward(self, points):
        waves = checkpoint(self.encode, points, use_reentrant=False)
        return self.head(torch.cat(waves, dim=-1))


model = Field().to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for _ in range(STEPS):
    optimizer.zero_grad()
    points = torch.rand(256, 3, device=device)
    loss = (model(points) - points.norm(dim=1, keepdim=True)).square().mean()
    loss.backward()
    optimizer.step()
print(f"final loss {loss.item():.4f}")
