import torch
from torch import nn

torch.manual_seed(0)
critic = nn.Sequential(nn.Linear(128, 256), nn.Tanh(), nn.Linear(256, 1))
optimizer = torch.optim.Adam(critic.parameters(), lr=1e-3)


def smoothness(samples):
    points = samples.clone().requires_grad_()
    critic(points).square().sum().backward(create_graph=True, inputs=[points])
    return points.grad.square().mean()


for step in range(300):
    samples = torch.randn(64, 128)
    targets = samples[:, :1].sin()
    loss = nn.functional.mse_loss(critic(samples), targets) + 0.1 * smoothness(samples)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(step, loss.item())
