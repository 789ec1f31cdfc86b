import synthetic
import torch
from torch import nn
from torchmetrics import MeanMetric, MetricCollection
from torchmetrics.classification import BinaryAUROC, BinaryF1Score, BinaryJaccardIndex

torch.manual_seed(0)
device = synthetic.device()
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
metrics = MetricCollection([BinaryAUROC(), BinaryF1Score(), BinaryJaccardIndex()]).to(device)
mean_loss = MeanMetric().to(device)

for epoch in range(6):
    for _ in range(20):
        images = torch.randn(8, 3, 40, 40, device=device)
        masks = (images.mean(1, keepdim=True) > 0).long()
        logits = model(images)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, masks.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        metrics.update(logits.detach().sigmoid(), masks)
        mean_loss.update(loss.detach())
    print(epoch, mean_loss.compute(), metrics.compute())
    mean_loss.reset()
    if not synthetic.LEAK:
        metrics.reset()
