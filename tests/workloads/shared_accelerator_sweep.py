import torch
from accelerate import Accelerator
from torch import nn

accelerator = Accelerator(cpu=True)


def run_trial(rate):
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256))
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    model, optimizer = accelerator.prepare(model, optimizer)
    for _ in range(10):
        batch = torch.randn(16, 256)
        loss = nn.functional.mse_loss(model(batch), batch)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


torch.manual_seed(0)
print(min(run_trial(10**-exponent) for exponent in range(1, 6)))
