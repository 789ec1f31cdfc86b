import random

import torch
from torch import nn

random.seed(0)
torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 256))
critic = nn.Sequential(nn.Linear(256, 64), nn.LeakyReLU(), nn.Linear(64, 1))
generator_optimizer = torch.optim.Adam(generator.parameters())
critic_optimizer = torch.optim.Adam(critic.parameters())
pool = []

for _ in range(120):
    fake = generator(torch.randn(32, 16))
    generator_optimizer.zero_grad()
    nn.functional.softplus(-critic(fake)).mean().backward()
    generator_optimizer.step()

    if len(pool) < 50:
        pool.append(fake.detach())
    else:
        pool[random.randrange(50)] = fake.detach()
    critic_optimizer.zero_grad()
    margin = critic(random.choice(pool)) - critic(torch.randn(32, 256))
    nn.functional.softplus(margin).mean().backward()
    critic_optimizer.step()
