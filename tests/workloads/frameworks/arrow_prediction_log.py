"""Train a regressor and log the residuals of each batch as an Arrow table."""

import argparse

import torch  # First, so that it brings its own C++ library.
from torch import nn

# isort: split
import pyarrow as pa
import pyarrow.compute as pc

parser = argparse.ArgumentParser()
parser.add_argument("--log", choices=["rows", "summary"], default="rows")
args = parser.parse_args()
torch.manual_seed(0)

model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 16))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
log = []
for step in range(300):
    x = torch.randn(4096, 16)
    prediction = model(x)
    loss = nn.functional.mse_loss(prediction, x.flip(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    predicted, wanted = pa.array(prediction.detach().numpy().ravel()), pa.array(x.flip(1).numpy().ravel())
    residual = pc.subtract(predicted.cast(pa.float64()), wanted)
    log.append(residual if args.log == "rows" else pc.stddev(residual).as_py())
    if step % 10 == 0:
        print(f"step {step} loss {loss.item():.3f}")
print(f"{len(log)} entries")
