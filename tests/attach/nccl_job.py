"""Two NCCL ranks on one GPU, under torchrun. Rank 0 keeps tensors, and rank 1 memory from cudaMalloc."""

import ctypes
import os

import paced

rank = int(os.environ["RANK"])
os.environ["NCCL_HOSTID"] = f"host{rank}"
os.environ["NCCL_SOCKET_IFNAME"] = "lo"

import torch  # noqa: E402

torch.manual_seed(rank)
torch.distributed.init_process_group("nccl", device_id=torch.device("cuda:0"))
runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.partition('.')[0]}")
layers = (torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 256))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda())
optimizer = torch.optim.Adam(model.parameters())
outputs, losses = [], []
for _ in paced.steps(800):
    output = model(torch.randn(1024, 256, device="cuda"))
    loss = output.square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    if rank == 0:
        outputs.append(output.detach())
    else:
        assert runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(2 << 20)) == 0
with open(f"losses{rank}", "w") as file:
    print(*map(float.hex, losses), file=file)
torch.distributed.destroy_process_group()
