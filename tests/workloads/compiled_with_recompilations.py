import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 64), nn.Dropout(0.1), nn.GELU(), nn.Linear(64, 8))
compiled = torch.compile(model, backend="aot_eager")
optimizer = torch.optim.AdamW(model.parameters())

for step in range(1, 101):
    size = 32 if step % 25 else 7
    compiled(torch.randn(size, 32)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 50 == 0:
        with torch.no_grad():
            print(compiled.eval()(torch.randn(64, 32)).mean().item())
        compiled.train()
