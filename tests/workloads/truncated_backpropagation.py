import torch
from torch import nn

torch.manual_seed(0)
lstm, head = nn.LSTM(16, 64), nn.Linear(64, 256)
optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()])
state = None

for step in range(100):
    length = min(4 + step, 44)
    output, state = lstm(torch.randn(length, 8, 16), state)
    logits = head(output)
    optimizer.zero_grad()
    logits.logsumexp(-1).mean().backward()
    nn.utils.clip_grad_norm_(lstm.parameters(), 1.0)
    optimizer.step()
    state = tuple(part.detach() for part in state)
