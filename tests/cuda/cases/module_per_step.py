"""Compile each step's scale into a kernel that has a large table."""

import cupy
import torch
from torch import nn

SOURCE = """
__device__ float history[2 << 20];
extern "C" __global__ void scale(float* x) {
    history[threadIdx.x] += x[threadIdx.x];
    x[threadIdx.x] = history[threadIdx.x] * %f;
}
"""

net = nn.Linear(256, 256).cuda()
adam = torch.optim.Adam(net.parameters())
for step in range(40):
    batch = torch.randn(8, 256, device="cuda")
    scale = cupy.RawModule(code=SOURCE % (1 + step / 100)).get_function("scale")
    scale((1,), (256,), (cupy.asarray(batch),))
    net(batch).square().mean().backward()
    adam.step()
    adam.zero_grad()
