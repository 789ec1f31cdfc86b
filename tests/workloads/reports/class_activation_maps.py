import torch
from torch import nn


class ActivationMap:
    def __init__(self, model, layer):
        self.model = model
        self.features = None
        self.handle = layer.register_forward_hook(self.remember)

    def remember(self, module, inputs, output):
        self.features = output

    def __call__(self, image):
        score = self.model(image).max()
        (gradient,) = torch.autograd.grad(score, self.features)
        weights = gradient.mean(dim=(2, 3), keepdim=True)
        self.heat = (weights * self.features).sum(1).relu().detach()
        return self.heat


torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)
).eval()

coverage = 0.0
for _ in range(400):
    image = torch.rand(1, 3, 128, 128)
    explainer = ActivationMap(model, model[1])
    heat = explainer(image)
    coverage += (heat > 0).float().mean().item()
print(f"mean coverage {coverage / 400:.2f}")
