"""An inference server starts a task for each request, which waits for feedback that never comes."""

import asyncio

import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256)).eval()


async def audit(embedding, feedback):
    await feedback.wait()
    print(embedding.norm())


async def serve():
    feedback = asyncio.Event()
    for _ in range(80):
        with torch.inference_mode():
            embedding = model(torch.randn(32, 64))
        asyncio.ensure_future(audit(embedding, feedback))
        await asyncio.sleep(0)


asyncio.run(serve())
