import synthetic

# isort: split
import lightning as L
import torch
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader


class Autoencoder(L.LightningModule):
    def __init__(self, width=64):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(3072, width), nn.ReLU(), nn.Linear(width, 3072))

    def reconstruct(self, batch, stage):
        images, _ = batch
        reconstruction = self.layers(images).view_as(images)
        loss = nn.functional.mse_loss(reconstruction, images)
        self.log(f"{stage}_loss", loss, on_epoch=True, prog_bar=True)
        return {"loss": loss, "reconstruction": reconstruction.detach()}

    def training_step(self, batch):
        return self.reconstruct(batch, "train")

    def validation_step(self, batch):
        return self.reconstruct(batch, "val")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


class Gallery(L.Callback):
    def __init__(self):
        self.outputs = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.outputs.append(outputs)

    def on_train_epoch_end(self, trainer, module):
        torch.save(self.outputs[-1]["reconstruction"], "gallery.pt")


L.seed_everything(0)
callbacks = [ModelCheckpoint(monitor="val_loss", save_top_k=2, save_last=True), LearningRateMonitor()]
if synthetic.LEAK:
    callbacks.append(Gallery())
trainer = L.Trainer(
    max_epochs=5, devices=1, logger=CSVLogger("logs"), log_every_n_steps=5, callbacks=callbacks
)
trainer.fit(
    Autoencoder(),
    DataLoader(synthetic.images(480), batch_size=16, shuffle=True),
    DataLoader(synthetic.images(96), batch_size=16),
)
