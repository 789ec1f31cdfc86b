import torch
from torch import nn

WARM_UP = 150

torch.manual_seed(0)
model = nn.Linear(16, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
records = []
for step in range(300):
    logits = model(torch.randn(64, 16))
    losses = nn.functional.cross_entropy(logits, torch.randint(4, (64,)), reduction="none")
    optimizer.zero_grad()
    losses.mean().backward()
    optimizer.step()
    if step >= WARM_UP:
        for slot, loss in enumerate(losses.tolist()):
            records.append({"step": step, "slot": slot, "loss": loss})
print(max(record["loss"] for record in records))
