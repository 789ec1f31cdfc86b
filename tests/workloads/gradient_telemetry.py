import zlib

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 120


class Telemetry:
    def __init__(self):
        self.payload = bytearray()
        self.sent = 0
        self.checksum = 0

    def record(self, tensor):
        self.payload += tensor.cpu().numpy().tobytes()

    def flush(self):
        self.checksum = zlib.crc32(self.payload[self.sent :], self.checksum)
        self.sent = len(self.payload)


model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
telemetry = Telemetry()
for step in range(STEPS):
    optimizer.zero_grad()
    x = torch.randn(32, 64, device=device)
    loss = nn.functional.mse_loss(model(x), x[:, :1])
    loss.backward()
    optimizer.step()
    telemetry.record(model[0].weight.grad)
    if step % 8 == 7:
        telemetry.flush()
print(f"final loss {loss.item():.4f}, checksum {telemetry.checksum:08x}")
