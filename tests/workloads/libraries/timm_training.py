import synthetic
import timm
import torch
from timm.data import Mixup
from timm.loss import SoftTargetCrossEntropy
from timm.optim import create_optimizer_v2
from timm.scheduler import CosineLRScheduler
from timm.utils import AverageMeter, ModelEmaV3, accuracy, random_seed
from torch.utils.data import DataLoader

random_seed(0)
device = synthetic.device()
model = timm.create_model("resnet10t", num_classes=10, channels=(16, 32, 64, 128)).to(device)
average = ModelEmaV3(model, decay=0.99)
optimizer = create_optimizer_v2(model, "adamw", lr=1e-3, weight_decay=0.05)
scheduler = CosineLRScheduler(optimizer, t_initial=4, warmup_t=1, warmup_lr_init=1e-4)
mixup = Mixup(mixup_alpha=0.2, cutmix_alpha=1.0, num_classes=10)
criterion = SoftTargetCrossEntropy()

for epoch in range(4):
    for images, labels in DataLoader(synthetic.images(200), batch_size=8, shuffle=True):
        images, targets = mixup(images.to(device), labels.to(device))
        optimizer.zero_grad()
        criterion(model(images), targets).backward()
        optimizer.step()
        average.update(model)
    scheduler.step(epoch + 1)

top1 = AverageMeter()
outputs = []
for images, labels in DataLoader(synthetic.images(480), batch_size=8):
    with torch.set_grad_enabled(synthetic.LEAK):
        logits = average.module(images.to(device))
    outputs.append(logits)
    top1.update(accuracy(logits, labels.to(device))[0].item(), len(labels))
print(top1.avg)
torch.save(torch.cat(outputs), "logits.pt")
