"""Jobs whose trials are known."""

import copy
import gc
import io

import torch
import torch.distributed as dist
from scenario import batch, expect, main, mlp, sgd, train
from torch import nn
from torch.distributed.fsdp import fully_shard


class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(20):
            self.layers.append(nn.Linear(4, 4))

    def forward(self, x):
        return self.layers(x)


def fit(model, steps=2):
    optimizer = sgd(model)
    train(model, optimizer, steps)
    return optimizer


@expect(update=24, trials=12, construction=24, starts=["Deep"])
def sweep():
    for _ in range(12):
        fit(Deep())


@expect(update=8, trials=4)
def sweep_that_leaks():
    kept = []
    for _ in range(4):
        kept.append(fit(mlp()))


@expect(update=8, trials=4)
def unrolled_sweep_that_leaks():
    kept = [fit(mlp())]
    kept.append(fit(mlp()))
    kept.append(fit(mlp()))
    kept.append(fit(mlp()))


@expect(update=6, trials=3)
def deep_copies():
    base = mlp()
    for _ in range(3):
        fit(copy.deepcopy(base))


@expect(update=6, trials=3)
def unpickled_models():
    stream = io.BytesIO()
    torch.save(mlp(), stream)
    for _ in range(3):
        fit(torch.load(io.BytesIO(stream.getvalue()), weights_only=False))


@expect(update=6, trials=3)
def bare_tensors():
    for _ in range(3):
        weights = torch.ones(4, requires_grad=True)
        train(weights.mul, torch.optim.SGD([weights], lr=0.1), 2)


@expect(update=6, trials=3)
def heads_on_one_backbone():
    backbone = mlp()
    for _ in range(3):
        fit(nn.Sequential(backbone, nn.Linear(4, 4)))


@expect(update=2, starts=["Deep"])
def layers_sliced_in_each_microbatch():
    model = Deep()
    optimizer = sgd(model)
    for _ in range(2):
        for _ in range(6):
            model.layers[:10](batch()).sum().backward()
        optimizer.step()


@expect(forward=8, trials=4)
def one_backbone_wrapped_anew():
    backbone = mlp()
    for _ in range(4):
        model = nn.Sequential(backbone)
        model(batch())
        model(batch())


@expect(trials=10)
def features_of_new_models():
    for _ in range(10):
        features = mlp()[:-1]
    assert len(features) == 2


@expect(update=6, forward=3, trials=3, starts=["Deep"])
def shape_check_before_training():
    for _ in range(3):
        model = Deep()
        model(batch())
        fit(model)
        gc.collect()


@expect(update=6, forward=3, trials=3, starts=["Deep"])
def best_model_reloaded():
    for _ in range(3):
        fit(Deep())
        gc.collect()
        mlp()(batch())


@expect(update=12, trials=3, starts=["Deep"])
def two_stages_per_trial():
    for _ in range(3):
        fit(Deep())
        fit(mlp())


@expect(update=8, trials=4)
def pretraining_then_sweep():
    fit(Deep())
    for _ in range(3):
        fit(mlp())


@expect(update=6)
def different_stages():
    fit(Deep())
    fit(mlp())
    fit(nn.Linear(4, 4))


@expect(update=8)
def optimizer_per_epoch():
    model = mlp()
    for _ in range(4):
        nn.Linear(4, 4)
        fit(model)


@expect(update=40, construction=7)
def module_built_at_each_step():
    model = Deep()
    optimizer = sgd(model)
    for _ in range(40):
        nn.Linear(4, 4)(batch())
        train(model, optimizer, 1)


@expect(update=14)
def probes_during_training():
    model = Deep()
    optimizer = sgd(model)
    for _ in range(3):
        train(model, optimizer, 2)
        fit(mlp())
    train(model, optimizer, 2)


@expect(update=8)
def ensemble_built_up_front():
    for model in [mlp() for _ in range(4)]:
        fit(model)


@expect(forward=6, trials=3, starts=["Deep"])
def inference_sweep():
    for _ in range(3):
        model = Deep()
        for _ in range(2):
            model(batch())


@expect(forward=3, trials=3)
def inference_on_copies():
    base = mlp()
    for _ in range(3):
        copy.deepcopy(base)(batch())


@expect(trials=5, construction=5)
def no_steps():
    for _ in range(5):
        Deep()


@expect(trials=300)
def no_steps_many_kept():
    kept = []
    for _ in range(300):
        kept.append(Deep())


@expect(trials=5)
def no_steps_sharded():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    mesh = dist.init_device_mesh("cpu", (1,))
    kept = []
    for _ in range(5):
        kept.append(nn.Sequential(*(nn.Linear(4, 4) for _ in range(4))))
        for part in (*kept[-1], kept[-1]):
            fully_shard(part, mesh=mesh)


@expect(construction=6)
def one_model_from_a_long_list():
    nn.Sequential(*(nn.Linear(4, 4) for _ in range(100)))


@expect(update=2, construction=7)
def transforms_built_before_training():
    for _ in range(500):
        nn.Flatten()(batch())
    fit(Deep())


if __name__ == "__main__":
    main()
