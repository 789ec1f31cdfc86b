"""Loops whose steps are known."""

import copy
import gc
import sys
import threading

import torch
import torch.distributed as dist
from scenario import Descent, batch, expect, main, mlp, sgd, train
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.utils.checkpoint import checkpoint


@expect(update=5)
def plain():
    model = mlp()
    train(model, sgd(model), 5)


@expect(update=3)
def accumulation():
    model = mlp()
    optimizer = torch.optim.AdamW(model.parameters(), fused=torch.__version__ >= "2.4")
    for _ in range(3):
        for _ in range(4):
            model(batch()).sum().backward()
        optimizer.step()


@expect(update=5)
def subclass_calls_super():
    class Clipped(torch.optim.SGD):
        def step(self):
            super().step()

    model = mlp()
    sgd(model)
    train(model, Clipped(model.parameters(), lr=0.1), 5)


@expect(update=5)
def zero_redundancy():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    model = mlp()
    train(model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1), 5)


@expect(update=5)
def gan():
    generator, critic = mlp(), mlp()
    optimizers = sgd(generator), sgd(critic)
    for _ in range(5):
        train(critic, optimizers[1], 1)
        train(generator, optimizers[0], 1)


@expect(update=5)
def optimizer_in_backward():
    model = mlp()
    optimizers = {parameter: torch.optim.SGD([parameter], lr=0.1) for parameter in model.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(lambda parameter: optimizers[parameter].step())
    for _ in range(5):
        model(batch()).sum().backward()


@expect(update=9)
def second_optimizer_takes_over():
    model = mlp()
    warm_up, rest = sgd(model), torch.optim.Adam(model.parameters())
    train(model, warm_up, 4)
    train(model, rest, 5)


@expect(update=6)
def optimizer_leaked_at_each_step():
    model, kept = mlp(), []
    for _ in range(6):
        kept.append(sgd(model))
        train(model, kept[-1], 1)


@expect(update=3)
def closure_and_failed_step():
    model = mlp()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        loss = model(batch()).square().sum()
        loss.backward()
        return loss

    try:
        optimizer.step(lambda: 1 / 0)
    except ZeroDivisionError:
        for _ in range(3):
            optimizer.step(closure)


@expect(update=4)
def copied_optimizer():
    model = mlp()
    train(*copy.deepcopy((model, sgd(model))), 4)


@expect(update=4)
def compiled_step():
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    step = torch.compile(lambda: train(model, optimizer, 1), backend="eager")
    for _ in range(4):
        step()


@expect(update=4)
def compiled_optimizer():
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    step = torch.compile(optimizer.step, backend="eager")
    for _ in range(4):
        model(batch()).sum().backward()
        step()


@expect(update=4)
def compiled_gan_without_graph_breaks():
    models = mlp(), mlp()
    steps = [Descent(model.parameters(), {}).step for model in models]
    steps = [torch.compile(step, backend="eager", fullgraph=True) for step in steps]
    for _ in range(4):
        for model, step in zip(models, steps):
            model(batch()).sum().backward()
            step()


@expect(forward=6)
def inference():
    model = mlp()
    for _ in range(6):
        nn.MSELoss()(nn.Flatten()(model(batch())), batch())


@expect(forward=3)
def inference_with_failures():
    model = mlp()
    for _ in range(3):
        try:
            model(torch.ones(7))
        except RuntimeError:
            model(batch())


@expect(forward=4)
def parts_called_directly():
    model = mlp()
    for _ in range(4):
        model.forward(batch())


@expect(forward=6)
def inference_in_threads():
    model = mlp()
    threads = [threading.Thread(target=model, args=(batch(),)) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@expect(forward=1)
def optimizer_built_as_a_call_begins():
    """As by another thread, between the two look-ups of _compiled_call_impl."""
    model, lines, kept = mlp(), [], []

    def trace(frame, event, _argument):
        lines.append(event == "line")
        if sum(lines) == 2 and not kept:
            kept.append(sgd(model))
        return trace if frame.f_code is nn.Module.__call__.__code__ else None

    sys.settrace(trace)
    model(batch())
    assert kept


@expect()
def symbolic_traces():
    model = mlp()
    for _ in range(3):
        torch.fx.symbolic_trace(model)


@expect(forward=3)
def recomputation():
    model = mlp()
    for _ in range(3):
        checkpoint(model, batch(), use_reentrant=False).sum().backward()


@expect(forward=4)
def compiled_inference():
    model = torch.compile(mlp(), backend="eager")
    for _ in range(4):
        model(batch())


@expect(forward=4)
def compiled_in_place():
    model = mlp()
    model.compile(backend="eager")
    for _ in range(4):
        model(batch())


@expect(forward=4)
def traced_inference():
    model = torch.jit.trace(mlp(), batch(), check_trace=False) if hasattr(torch.jit, "trace") else mlp()
    for _ in range(4):
        model(batch())


@expect(update=3, forward=2)
def inference_after_training():
    model = mlp()
    train(model, sgd(model), 3)
    gc.collect()
    for _ in range(2):
        model(batch())


if __name__ == "__main__":
    main()
