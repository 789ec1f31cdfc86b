import logging

import synthetic
import torch
from sklearn.model_selection import KFold
from torch.utils.data import DataLoader, Subset

log = logging.getLogger("sweep")
log.setLevel(logging.INFO)
log.addHandler(logging.FileHandler("sweep.log"))


def record(name, step, loss):
    if synthetic.LEAK:
        log.addHandler(logging.FileHandler(f"{name}.log"))
    log.info("%s step %d loss %.3f", name, step, loss)


def fit(name, rate, train, validation):
    model = synthetic.convnet()
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for step, (images, labels) in enumerate(DataLoader(train, batch_size=16, shuffle=True)):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        record(name, step, loss.item())
    model.eval()
    with torch.no_grad():
        correct = sum(
            (model(x).argmax(1) == y).sum().item() for x, y in DataLoader(validation, batch_size=32)
        )
    return correct / len(validation)


torch.manual_seed(0)
data = synthetic.images(400)
for rate in (1e-2, 1e-3):
    folds = KFold(5, shuffle=True, random_state=0).split(range(len(data)))
    scores = [
        fit(f"rate{rate}-fold{fold}", rate, Subset(data, train.tolist()), Subset(data, validation.tolist()))
        for fold, (train, validation) in enumerate(folds)
    ]
    print(rate, sum(scores) / len(scores))
