import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 200))
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 80)
loader = DataLoader(TensorDataset(torch.randn(1024, 32), torch.randint(200, (1024,))), 32, shuffle=True)
model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)

for _ in range(5):
    predictions = []
    for features, labels in loader:
        with accelerator.accumulate(model):
            logits = model(features)
            accelerator.backward(nn.functional.cross_entropy(logits, labels))
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        predictions.append(accelerator.gather_for_metrics(logits.detach()))
    accelerator.print(torch.cat(predictions).softmax(1).max().item())
