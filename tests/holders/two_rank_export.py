"""Each of two ranks shards a model, exports its weights and drops it, four times."""

import gc
import sys

import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def export(mesh):
    net = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(4)))
    for part in (*net, net):
        fully_shard(part, mesh=mesh)
    get_model_state_dict(net, options=StateDictOptions(full_state_dict=True, cpu_offload=True))


def work(rank, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    for _ in range(4):
        export(mesh)
        gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.start_processes(work, args=(sys.argv[1],), nprocs=2, start_method="fork")
