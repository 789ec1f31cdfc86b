"""Starts DataLoader workers in every way, and two ranks whose group is gone before they exit."""

import json
import multiprocessing
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.data import DataLoader, Dataset, IterableDataset


class Pids(Dataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        nn.Linear(1, 1)(torch.ones(1))  # In a worker, this is neither a trial nor a step.
        return os.getpid()


class PidStream(IterableDataset):
    def __iter__(self):
        return iter([os.getpid()] * 4)


def workers(dataset, method, persistent=False):
    loader = DataLoader(dataset, num_workers=1, multiprocessing_context=method, persistent_workers=persistent)
    return sorted({int(pid) for _ in range(1 + persistent) for pid in loader})


def join_group(rank):
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    dist.barrier()
    dist.destroy_process_group()


def join_fake_group(rank):
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=8)


def children(function, ranks):
    started = [multiprocessing.get_context("fork").Process(target=function, args=(rank,)) for rank in ranks]
    for child in started:
        child.start()
    for child in started:
        child.join()
    return [child.pid for child in started]


if __name__ == "__main__":
    pids = {method: workers(Pids(), method) for method in ("fork", "spawn", "forkserver")}
    pids["persistent"] = workers(Pids(), "fork", persistent=True)
    pids["stream"] = workers(PidStream(), "fork")
    pids["ranks"] = children(join_group, [0, 1])
    pids["fake"] = children(join_fake_group, [5])
    pids["main"] = [os.getpid()]
    sum(DataLoader(range(3)))
    json.dump(pids, sys.stdout)
