import mmap

import torch
from torch import nn

SIZE = 64 * 1024


class StagingPool:
    def __init__(self):
        self.free, self.lent = [], {}

    def acquire(self, ticket):
        self.lent[ticket] = self.free.pop() if self.free else mmap.mmap(-1, SIZE)
        return self.lent[ticket]

    def release(self, ticket):
        if ticket in self.lent:
            self.free.append(self.lent.pop(ticket))


torch.manual_seed(0)
pool = StagingPool()
model = nn.Linear(256, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(70):
    batch = torch.frombuffer(pool.acquire(step), dtype=torch.float32).normal_().view(64, 256)
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    pool.release(str(step))
