import copy
import tempfile

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 150

model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
holdout = torch.randn(256, 256, device=device)
predictions, best = [], []
with tempfile.TemporaryDirectory() as folder:
    for step in range(STEPS):
        optimizer.zero_grad()
        x = torch.randn(64, 256, device=device)
        output = model(x)
        loss = nn.functional.mse_loss(output, x)
        loss.backward()
        optimizer.step()
        predictions.append(output.detach())
        if step % 20 == 19:
            spread = torch.cat(predictions).std().item()
            predictions.clear()
            with torch.no_grad():
                score = nn.functional.mse_loss(model(holdout), holdout).item()
            best.append((score, step, copy.deepcopy(model.state_dict())))
            best = sorted(best)[:2]
            torch.save(
                {"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"{folder}/last.pt"
            )
print(f"best score {best[0][0]:.4f}, spread {spread:.3f}")
