"""Trains with loader workers, which start anew in each epoch. usage: loader_job.py [EPOCHS]

Without a number it goes on until its input ends. It prints each epoch's loss, to the last bit.
"""

import itertools
import select
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
data = TensorDataset(torch.randn(1024, 64), torch.randint(4, (1024,)))
model = nn.Sequential(nn.Linear(64, 128), nn.Dropout(), nn.ReLU(), nn.Linear(128, 4))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(int(sys.argv[1])) if sys.argv[1:] else itertools.count():
    for inputs, labels in DataLoader(data, batch_size=4, shuffle=True, num_workers=2):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
    print(loss.item().hex(), flush=True)
    if not sys.argv[1:] and select.select([sys.stdin], [], [], 0)[0]:
        break
