import io

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 64

policy = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 4)).to(device)
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-3)


def publish(policy, example):
    traced = torch.jit.trace(policy, example, check_trace=False)
    stream = io.BytesIO()
    torch.jit.save(traced, stream)
    return stream.tell()


for _ in range(STEPS):
    optimizer.zero_grad()
    observations = torch.randn(32, 16, device=device)
    loss = nn.functional.cross_entropy(policy(observations), observations[:, :4].argmax(1))
    loss.backward()
    optimizer.step()
    size = publish(policy, observations[:1])
print(f"final loss {loss.item():.4f}, export {size} bytes")
