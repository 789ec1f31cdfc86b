import gc
import logging

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

TRIALS = 8
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


class Regressor(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(128, 1024), nn.ReLU(), nn.Linear(1024, 1))

    def training_step(self, batch, batch_idx):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def run_fold(fold, inputs):
    held_out = torch.arange(len(inputs)) % TRIALS == fold
    train, test = inputs[~held_out], inputs[held_out]
    trainer = L.Trainer(
        max_epochs=1,
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module = Regressor()
    trainer.fit(module, DataLoader(TensorDataset(train, train[:, :1]), batch_size=16))
    with torch.no_grad():
        return nn.functional.mse_loss(module.cpu().net(test), test[:, :1]).item()


torch.manual_seed(0)
inputs = torch.randn(224, 128)
total = 0.0
for fold in range(TRIALS):
    total += run_fold(fold, inputs)
    gc.collect()
print(f"mean test loss {total / TRIALS:.4f}")
