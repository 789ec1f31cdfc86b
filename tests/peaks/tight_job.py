"""Training that needs a fifth more than its GPU allows. usage: tight_job.py [REMEDY]"""

import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

remedy = sys.argv[1] if sys.argv[1:] else None
torch.cuda.set_per_process_memory_fraction((2 << 30) / torch.cuda.get_device_properties(0).total_memory)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)) for _ in range(8)
        )

    def forward(self, x):
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if remedy == "checkpointing" else block(x)
        return x


net = Net().cuda()
adam = torch.optim.Adam(net.parameters())
for _ in range(3):
    rows = 8192 if remedy == "smaller_batch" else 16384
    net(torch.randn(rows, 512, device="cuda")).sum().backward()
    adam.step()
    adam.zero_grad()
