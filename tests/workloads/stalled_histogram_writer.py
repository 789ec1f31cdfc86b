import queue
import threading

import torch
from torch import nn


class HistogramWriter:
    def __init__(self):
        self.backlog = queue.Queue()
        threading.Thread(target=self.drain, daemon=True).start()

    def drain(self):
        while self.backlog.get().std() > 1:
            pass

    def log(self, tensor):
        self.backlog.put(tensor.detach().numpy().astype("float64"))


torch.manual_seed(0)
model = nn.Linear(64, 64)
optimizer = torch.optim.Adam(model.parameters())
writer = HistogramWriter()
for _ in range(80):
    optimizer.zero_grad()
    model(torch.randn(16, 64)).square().mean().backward()
    optimizer.step()
    writer.log(model.weight)
