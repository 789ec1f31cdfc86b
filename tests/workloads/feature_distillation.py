import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
STEPS = 80

teacher = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 10)).to(device).eval()
student = nn.Linear(32, 128).to(device)
optimizer = torch.optim.Adam(student.parameters(), lr=1e-3)


@torch.no_grad()
def teacher_features(x):
    captured = {}

    def capture(module, inputs, output):
        captured.setdefault("features", output)

    teacher[1].register_forward_hook(capture)
    teacher(x)
    return captured["features"]


for _ in range(STEPS):
    optimizer.zero_grad()
    x = torch.randn(64, 32, device=device)
    loss = nn.functional.mse_loss(student(x), teacher_features(x))
    loss.backward()
    optimizer.step()
print(f"final loss {loss.item():.4f}")
