"""Keep the last rows of a context that is longer at each step."""

import torch
from torch import nn

net = nn.Linear(1024, 4).cuda()
adam = torch.optim.Adam(net.parameters())
summaries = []
for step in range(40):
    context = torch.randn(32896 + 512 * step, 1024, device="cuda")
    summaries.append(context[-320:].clone())
    net(context).square().mean().backward()
    del context
    torch.cuda.empty_cache()
    adam.step()
    adam.zero_grad()
