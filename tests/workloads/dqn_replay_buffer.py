import collections
import copy
import random

import numpy as np
import torch
from torch import nn

Transition = collections.namedtuple("Transition", "state reward following")

random.seed(0)
torch.manual_seed(0)
generator = np.random.default_rng(0)
network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 4))
optimizer = torch.optim.RMSprop(network.parameters())
replay = collections.deque(maxlen=1600)

for step in range(240):
    if step % 20 == 0:
        target = copy.deepcopy(network).requires_grad_(False)
    for _ in range(16):
        state, following = (generator.standard_normal(64, dtype=np.float32) for _ in range(2))
        replay.append(Transition(state, random.random(), following))
    states, rewards, followings = (torch.tensor(np.array(part)) for part in zip(*random.sample(replay, 16)))
    wanted = rewards.float() + 0.9 * target(followings).amax(1)
    optimizer.zero_grad()
    nn.functional.smooth_l1_loss(network(states).amax(1), wanted).backward()
    optimizer.step()
