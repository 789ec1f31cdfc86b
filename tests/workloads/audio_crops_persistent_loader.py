import random

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
EPOCHS = 5


class Crops(Dataset):
    def __init__(self):
        self.decoded = {}

    def __len__(self):
        return 160

    def __getitem__(self, index):
        key = (index, random.randrange(10**6))
        if key not in self.decoded:
            self.decoded[key] = np.random.default_rng(key).standard_normal(4096, dtype=np.float32)
        return torch.from_numpy(self.decoded[key][::16].copy()), index % 4


def main():
    loader = DataLoader(Crops(), batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)
    model = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 4)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(EPOCHS):
        for audio, label in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(audio.to(device)), label.to(device))
            loss.backward()
            optimizer.step()
    print(f"final loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
