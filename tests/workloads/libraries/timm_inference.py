import csv

import synthetic
import timm
import torch
from timm.data import create_transform, resolve_data_config
from torch.utils.data import DataLoader
from torchvision.datasets import FakeData

torch.manual_seed(0)
device = synthetic.device()
model = timm.create_model("vit_tiny_patch16_224", img_size=64, depth=4).to(device).eval()
transform = create_transform(**resolve_data_config({"input_size": (3, 64, 64)}, model=model))
loader = DataLoader(FakeData(960, (3, 96, 96), transform=transform), batch_size=8)

with open("top5.csv", "w", newline="") as file, torch.inference_mode():
    writer = csv.writer(file)
    for images, _ in loader:
        writer.writerows(model(images.to(device)).softmax(-1).topk(5).indices.tolist())
