"""Train with a batch that is larger at each step."""

import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction((6 << 30) / torch.cuda.get_device_properties(0).total_memory)
net = nn.Linear(1024, 4).cuda()
adam = torch.optim.Adam(net.parameters())
for step in range(80):
    net(torch.randn(4096 + 512 * step, 1024, device="cuda")).square().mean().backward()
    adam.step()
    adam.zero_grad()
