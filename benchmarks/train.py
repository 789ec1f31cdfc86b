"""The training workloads.

gpt        a decoder of GPT-2 small's size (scaled down on a CPU): the time goes mostly to kernels.
small_ops  40 small FSDP2 layers: the time goes to the host, so it is a tracker's worst case.
           With PyTorch 2.10 or 2.11 its fused AdamW leaks. small_ops_healthy has SGD, which does not.
loader     a small model that waits for four workers, whose samples are made in Python. A step is 20 batches.
"""

import argparse
import contextlib
import importlib
import json
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from turns import take_turns

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Workload = tuple[nn.Module, Callable[[], torch.Tensor]]


def gpt(_: contextlib.ExitStack) -> Workload:
    sizes = (768, 12, 16, 1024, 50304) if DEVICE == "cuda" else (256, 4, 4, 128, 4096)
    width, depth, batch, length, vocabulary = sizes
    blocks = [
        nn.TransformerEncoderLayer(
            width, width // 64, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
        )
        for _ in range(depth)
    ]
    model = nn.Sequential(nn.Embedding(vocabulary, width), *blocks, nn.Linear(width, vocabulary)).to(DEVICE)

    def loss() -> torch.Tensor:
        tokens = torch.randint(vocabulary, (batch, length), device=DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            return nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())

    return model, loss


def small_ops(cleanup: contextlib.ExitStack) -> Workload:
    store = f"file://{cleanup.enter_context(tempfile.TemporaryDirectory())}/store"
    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo", init_method=store, rank=0, world_size=1)
    cleanup.callback(dist.destroy_process_group)
    mesh = init_device_mesh(DEVICE, (1,))
    model = nn.Sequential(*(nn.Linear(256, 256) for _ in range(40))).to(DEVICE)
    for part in (*model, model):
        fully_shard(part, mesh=mesh)
    return model, lambda: model(torch.randn(4, 256, device=DEVICE)).sum()


class Sentences:
    def __len__(self) -> int:
        return 1 << 20

    def __getitem__(self, index: int) -> torch.Tensor:
        record = json.loads(
            json.dumps({"id": index, "text": " ".join(f"w{index % n}" for n in range(1, 257))})
        )
        return torch.tensor([int(word[1:]) for word in record["text"].split()]).float() / 256


def loader(_: contextlib.ExitStack) -> Workload:
    def batches() -> Iterator[torch.Tensor]:
        yield from torch.utils.data.DataLoader(Sentences(), batch_size=32, num_workers=4)

    model, data = nn.Linear(256, 1).to(DEVICE), batches()
    return model, lambda: model(next(data).to(DEVICE)).square().mean()


WORKLOADS = {"gpt": gpt, "small_ops": small_ops, "small_ops_healthy": small_ops, "loader": loader}


def start_tracker(name: str, cleanup: contextlib.ExitStack) -> None:
    """For the trackers that a job has to start by itself."""
    if name == "tracemalloc":
        tracemalloc.start()
    elif name == "torch-history":
        torch.cuda.memory._record_memory_history(max_entries=100_000)
    elif name.startswith("memray"):
        everything = name == "memray-native"
        memray = importlib.import_module("memray")
        destination = memray.FileDestination("memray.bin", compress_on_exit=False)
        cleanup.enter_context(
            memray.Tracker(
                destination=destination, native_traces=everything, trace_python_allocators=everything
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("tracker")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as cleanup:
        model, loss = WORKLOADS[arguments.workload](cleanup)
        optimizer = (
            torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, foreach=False)
            if arguments.workload == "small_ops_healthy"
            else torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        )
        start_tracker(arguments.tracker, cleanup)

        def step() -> None:
            for _ in range(20 if arguments.workload == "loader" else 1):
                loss().backward()
                optimizer.step()
                optimizer.zero_grad()
            if DEVICE == "cuda":
                torch.cuda.synchronize()

        take_turns(step)


if __name__ == "__main__":
    main()
