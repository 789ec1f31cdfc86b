import functools

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
TRIALS = 8


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(128, 512)
        self.down = nn.Linear(512, 128)

    @functools.cache  # noqa: B019
    def positions(self, length):
        return torch.linspace(-1, 1, length, device=device).unsqueeze(1)

    def forward(self, x):
        return self.down(self.up(x + self.positions(len(x))).relu())


def run_trial(lr):
    model = Encoder().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    for _ in range(12):
        optimizer.zero_grad()
        x = torch.randn(24, 128, device=device)
        loss = nn.functional.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
    return loss.item()


best = float("inf")
for trial in range(TRIALS):
    best = min(best, run_trial(1e-2 / (trial + 1)))
print(f"best loss {best:.4f}")
