import sys

import synthetic

# isort: split
import lightning as L
import torch
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader, random_split
from torchmetrics.classification import MulticlassAccuracy


class Images(L.LightningDataModule):
    def setup(self, stage):
        self.train, self.validation = random_split(synthetic.images(480), [400, 80])

    def loader(self, data, shuffle):
        return DataLoader(
            data,
            batch_size=16,
            shuffle=shuffle,
            num_workers=2,
            persistent_workers="--persistent" in sys.argv,
            pin_memory=torch.cuda.is_available(),
        )

    def train_dataloader(self):
        return self.loader(self.train, shuffle=True)

    def val_dataloader(self):
        return self.loader(self.validation, shuffle=False)


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = synthetic.convnet()
        self.accuracy = MulticlassAccuracy(10)

    def training_step(self, batch):
        images, labels = batch
        loss = torch.nn.functional.cross_entropy(self.network(images), labels)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        images, labels = batch
        self.accuracy(self.network(images), labels)
        self.log("val_accuracy", self.accuracy)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


if __name__ == "__main__":
    L.seed_everything(0, workers=True)
    trainer = L.Trainer(max_epochs=5, devices=1, logger=CSVLogger("logs"), log_every_n_steps=5)
    trainer.fit(Classifier(), datamodule=Images())
