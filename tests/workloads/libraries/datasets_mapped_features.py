import numpy as np
import synthetic
import torch
from datasets import Dataset, load_from_disk

rng = np.random.default_rng(0)
columns = {
    "features": rng.standard_normal((16_000, 1024), np.float32),
    "label": rng.integers(10, size=16_000),
}
Dataset.from_dict(columns).save_to_disk("features")
del columns

data = load_from_disk("features").shuffle(seed=0).with_format("torch")
model = torch.nn.Linear(1024, 10)
optimizer = torch.optim.Adam(model.parameters())
hard_examples = []
for index, batch in enumerate(data.iter(batch_size=80)):
    losses = torch.nn.functional.cross_entropy(model(batch["features"]), batch["label"], reduction="none")
    losses.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if synthetic.LEAK:
        table = data.with_format("arrow")[index * 80 : (index + 1) * 80].combine_chunks()
        hard_examples.append(table.slice(losses.argmax().item(), 1))
