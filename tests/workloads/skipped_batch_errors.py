import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(256, 10)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
failures = []


def load(index):
    images = torch.randn(128, 256)
    if index % 4 == 3:
        raise ValueError(f"batch {index} has a corrupt label")
    return images, torch.randint(10, (128,))


for index in range(120):
    try:
        images, labels = load(index)
    except ValueError as error:
        failures.append(error)
        continue
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
print(f"skipped {len(failures)} batches")
