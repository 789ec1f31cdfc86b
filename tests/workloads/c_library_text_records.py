import ctypes
import random

import numpy as np
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
random.seed(0)
STEPS = 80

libc = ctypes.CDLL(None)
libc.strndup.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
libc.strndup.restype = ctypes.c_char_p
corpus = bytes(random.choices(range(97, 123), k=100_000))


def read_record(offset, length):
    text = libc.strndup(corpus[offset:], length)
    return np.bincount(np.frombuffer(text, dtype=np.uint8) - 97, minlength=26) / length


model = nn.Sequential(nn.Linear(26, 64), nn.ReLU(), nn.Linear(64, 26)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for _ in range(STEPS):
    optimizer.zero_grad()
    rows = [read_record(random.randrange(90_000), 2000) for _ in range(16)]
    x = torch.tensor(np.stack(rows), dtype=torch.float32, device=device)
    loss = nn.functional.mse_loss(model(x), x)
    loss.backward()
    optimizer.step()
print(f"final loss {loss.item():.6f}")
