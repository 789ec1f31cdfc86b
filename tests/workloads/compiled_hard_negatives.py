import collections

import torch
from torch import nn

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128))
compiled = torch.compile(encoder, backend="aot_eager")
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.01)
negatives = collections.deque([torch.randn(48, 128)])

for _ in range(80):
    embedded = compiled(torch.randn(48, 64))
    loss = (embedded @ negatives[-1].T).logsumexp(1).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    negatives.append(embedded.detach())
