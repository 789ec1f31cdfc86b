import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
BATCHES = 80

model = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 64), nn.LayerNorm(64)).to(device).eval()
embeddings = []
with torch.inference_mode():
    for _ in range(BATCHES):
        tokens = torch.randint(0, 1000, (2, 512), device=device)
        hidden = model(tokens)
        embeddings.append(hidden[:, 0])
print(f"embedded {len(torch.cat(embeddings))} sentences")
