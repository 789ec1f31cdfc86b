import torch
from torch import nn
from torchmetrics.classification import MultilabelAveragePrecision

LABELS = 24

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, LABELS))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
precision = MultilabelAveragePrecision(num_labels=LABELS)

for step in range(300):
    features = torch.randn(512, 64)
    tags = (features[:, :LABELS] > 0.5).long()
    logits = model(features)
    loss = nn.functional.binary_cross_entropy_with_logits(logits, tags.float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    score = precision(logits.detach().sigmoid(), tags)
    if step % 50 == 0:
        print(f"step {step}: batch mAP {score:.3f}")
