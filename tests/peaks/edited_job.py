"""A small training job, and the edits that a commit might make. usage: edited_job.py [EDIT]"""

import copy
import sys

import torch
from torch import nn

edit = sys.argv[1] if sys.argv[1:] else None
torch.manual_seed(0)
rows = 4096 if edit == "batch" else 2048


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(*(nn.Sequential(nn.Linear(256, 256), nn.Tanh()) for _ in range(24)))
        self.table = nn.Embedding(60_000, 256).requires_grad_(False)

    def forward(self, tokens):
        return self.encoder(self.table(tokens))


net = Net()
adam = torch.optim.Adam(net.encoder.parameters())
if edit == "clones":
    best_weights = {name: tensor.clone() for name, tensor in net.state_dict().items()}
if edit == "deepcopy":
    teacher = copy.deepcopy(net)
if edit == "compiled":
    net = torch.compile(net, backend="aot_eager")
batches = [torch.randint(60_000, (rows,)) for _ in range(4)]
if edit == "loader":
    batches = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2)
if edit == "inference":
    with torch.no_grad():
        for _ in range(5):
            net.encoder(torch.ones(rows, 256))
    sys.exit()
for tokens in batches:
    net(tokens).square().mean().backward()
    adam.step()
    adam.zero_grad()
if edit == "late":
    features = torch.ones(25_000_000)
