import importlib

import torch
from torch import nn


class FusedGelu:
    def __init__(self):
        self.error = None
        try:
            self.kernel = importlib.import_module("site_fused_kernels").gelu
        except ImportError as error:
            self.error = error

    def __call__(self, x):
        if self.error is not None:
            raise self.error
        return self.kernel(x)


fused_gelu = FusedGelu()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(64, 256)
        self.down = nn.Linear(256, 64)

    def forward(self, x):
        hidden = self.up(x)
        try:
            hidden = fused_gelu(hidden)
        except ImportError:
            hidden = nn.functional.gelu(hidden)
        return x + self.down(hidden)


torch.manual_seed(0)
model = Block().eval()
total = 0.0
with torch.no_grad():
    for _ in range(400):
        total += model(torch.randn(128, 64)).norm().item()
print(f"mean norm {total / 400:.2f}")
