import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 100

blocks = [nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU()) for _ in range(6)]
model = nn.Sequential(*blocks, nn.Linear(64, 1)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
total_loss = 0.0
for _ in range(STEPS):
    optimizer.zero_grad()
    x = torch.randn(32, 64, device=device)
    prediction = model(x)
    loss = nn.functional.mse_loss(prediction, x[:, :1])
    loss.backward()
    optimizer.step()
    total_loss += loss
print(f"mean loss {total_loss / STEPS:.4f}")
