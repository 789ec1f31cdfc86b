"""The benchmark's `gpt`, trained in several ways. usage: parts_job.py WAY [count]

With `count`, PyTorch's own tracker counts the parts of the peak, which are printed as JSON.
"""

import functools
import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from train import DEVICE, gpt

PARTS = {
    "parameters": ("PARAM", "SHARDED_PARAM", "UNSHARDED_PARAM", "ALL_GATHER"),
    "gradients": ("GRAD", "SHARDED_GRAD", "REDUCE_SCATTER"),
    "optimizer": ("OPT",),
    "buffers": ("BUFFER",),
    "activations": ("ACT",),
    "temporary": ("TEMP", "UNSHARDED_GRAD"),
    "other": ("OTH", "INP"),
}


def short_loss(network, is_mixed):
    tokens = torch.randint(4096, (4, 128), device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=is_mixed):
        return nn.functional.cross_entropy(network(tokens).flatten(0, 1), tokens.flatten())


way = sys.argv[1]
torch.manual_seed(0)
model, loss = gpt(None)
if way in ("fsdp", "ddp"):
    os.environ["NCCL_HOSTID"] = os.environ["RANK"]  # Two ranks may share one GPU.
    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
if way == "checkpointing":
    apply_activation_checkpointing(model, check_fn=lambda one: isinstance(one, nn.TransformerEncoderLayer))
elif way == "fsdp":
    mesh = init_device_mesh(DEVICE, (dist.get_world_size(),))
    for part in (*model[1:-1], model):
        fully_shard(part, mesh=mesh)
elif way == "ddp":
    loss = functools.partial(short_loss, nn.parallel.DistributedDataParallel(model), False)
elif way == "autocast":
    loss = functools.partial(short_loss, model, True)
adam = torch.optim.AdamW(model.parameters(), fused=True)


def step():
    loss().backward()
    adam.step()
    adam.zero_grad()


for _ in range(3):
    step()
if sys.argv[2:] == ["count"]:
    from torch.distributed._tools import fsdp2_mem_tracker, mem_tracker

    if way == "fsdp":
        tracker = fsdp2_mem_tracker.FSDPMemTracker(model, adam)
    else:
        tracker = mem_tracker.MemTracker()
        tracker.track_external(model, adam)
    with tracker:
        step()
    peak = max(tracker.get_tracker_snapshot("peak").values(), key=lambda kinds: kinds["Total"])
    sizes = {getattr(kind, "name", kind): size for kind, size in peak.items()}
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps({part: sum(sizes.get(kind, 0) for kind in kinds) for part, kinds in PARTS.items()}))
if dist.is_initialized():
    dist.destroy_process_group()
