"""Train on a Parquet file of feature rows, streamed in batches. Argument: the most steps to take."""

import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import torch

ROWS, GROUPS = 2048, 800
names = [f"f{i}" for i in range(32)]


def write(path):
    rng = np.random.default_rng(0)
    with pq.ParquetWriter(
        path, pa.schema([(name, pa.float32()) for name in names]), use_dictionary=False
    ) as writer:
        for _ in range(GROUPS):
            writer.write_table(pa.table({name: rng.random(ROWS, dtype=np.float32) for name in names}))


def batches(path):
    source = ds.dataset(path, format="parquet")
    for batch in source.to_batches(
        batch_size=ROWS, batch_readahead=0, fragment_readahead=0, use_threads=False
    ):
        yield np.stack([column.to_numpy() for column in batch.columns], axis=1)


def train(path):
    model = torch.nn.Sequential(torch.nn.Linear(31, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
    optimizer = torch.optim.Adam(model.parameters())
    for step, rows in enumerate(batches(path), 1):
        rows = torch.from_numpy(rows)
        loss = torch.nn.functional.mse_loss(model(rows[:, 1:]), rows[:, :1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print("step", step, f"loss {loss.item():.3f}")
        if step == int(sys.argv[1]):
            break


with tempfile.TemporaryDirectory() as folder:
    write(f"{folder}/features.parquet")
    train(f"{folder}/features.parquet")
