import argparse

import nbclient
import nbformat

parser = argparse.ArgumentParser()
parser.add_argument("--reruns", type=int, default=8)
parser.add_argument("--show", choices=["model", "loss.item()"], default="model")
args = parser.parse_args()

SETUP = """import torch
from torch import nn
x, y = torch.randn(64, 512), torch.randn(64, 1)"""
EXPERIMENT = f"""model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 1))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(10):
    loss = torch.nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
{args.show}"""

cells = [nbformat.v4.new_code_cell(source) for source in [SETUP] + [EXPERIMENT] * args.reruns]
nbclient.NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel_name="python3", timeout=120).execute()
