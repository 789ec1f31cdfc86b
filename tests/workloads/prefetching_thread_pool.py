import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn


def make_batch(seed):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal((64, 256), dtype=np.float32))


def prefetched(seeds, depth=6):
    with ThreadPoolExecutor(2) as pool:
        ahead = collections.deque()
        for seed in seeds:
            ahead.append(pool.submit(make_batch, seed))
            if len(ahead) > depth:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


torch.manual_seed(0)
model = nn.Linear(256, 16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(6):
    for batch in prefetched(range(20 * epoch, 20 * epoch + 20)):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
