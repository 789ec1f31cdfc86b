"""Lightning's Fabric and Trainer, with known steps and trials."""

import inspect

import lightning
import torch
from scenario import batch, expect, main, mlp, sgd
from torch.utils.data import DataLoader

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}


class Regressor(lightning.LightningModule):
    def __init__(self, rate=0.1):
        super().__init__()
        self.save_hyperparameters()
        self.net = mlp()

    def training_step(self, inputs):
        return self.net(inputs).sum()

    validation_step = predict_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.rate)


def loader(size):
    return DataLoader([batch() for _ in range(size)])


def fabric_epoch(model, optimizer):
    fabric = lightning.Fabric(accelerator="cpu")
    model, optimizer = fabric.setup(model, optimizer)
    for _ in range(2):
        fabric.backward(model(batch()).sum())
        optimizer.step()


@expect(update=6, trials=3)
def fabric_and_model_per_epoch():
    for _ in range(3):
        model = mlp()
        fabric_epoch(model, sgd(model))


@expect(update=6, trials=3)
def fabric_per_epoch_on_one_model_and_optimizer():
    model = mlp()
    optimizer = sgd(model)
    for _ in range(3):
        fabric_epoch(model, optimizer)


@expect(update=12, trials=3, starts=["Trainer"])
def trainer_per_fold():
    for _ in range(3):
        trainer = lightning.Trainer(max_epochs=2, accumulate_grad_batches=2, **QUIET)
        trainer.fit(Regressor(), loader(4), loader(2))


@expect(forward=5)
def prediction():
    lightning.Trainer(**QUIET).predict(Regressor(), loader(5))


@expect(trials=0, construction=0)
def inspection():
    for trainer in (lightning.Fabric, lightning.Trainer):
        constructor = inspect.getattr_static(trainer, "__init__")
        assert inspect.isfunction(constructor)
        assert inspect.getsource(constructor) == inspect.getsource(trainer.__init__)
        assert constructor.__doc__ == trainer.__init__.__doc__
        assert "devices" in inspect.signature(trainer).parameters


if __name__ == "__main__":
    main()
