import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 64
MICRO_BATCHES = 8

model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 128)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
window = []
for _ in range(STEPS * MICRO_BATCHES):
    x = torch.randn(32, 128, device=device)
    output = model(x)
    loss = nn.functional.mse_loss(output, x) / MICRO_BATCHES
    loss.backward()
    window.append((loss, output))
    if len(window) == MICRO_BATCHES:
        optimizer.step()
        optimizer.zero_grad()
        step_loss = sum(item[0].item() for item in window)
        window.clear()
print(f"final loss {step_loss:.4f}")
