"""Train an autoencoder and write a preview of its reconstructions after every epoch."""

import io

import matplotlib
import torch
from torch import nn

matplotlib.use("Agg")
import matplotlib.pyplot as plt

torch.manual_seed(0)
images = torch.rand(320, 1, 48, 48)
model = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 1, 3, padding=1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)


@torch.no_grad()
def preview(batch):
    figure, axes = plt.subplots(1, 2, figsize=(4, 2))
    axes[0].imshow(batch[0, 0].numpy())
    axes[1].imshow(model(batch)[0, 0].numpy())
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getbuffer().nbytes


step = 0
for _ in range(18):
    for batch in images.split(16):
        loss = nn.functional.mse_loss(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
    size = preview(images[:4])
    print("step", step, f"loss {loss.item():.4f}, preview of {size} bytes")
