"""Prints what a job could notice of the agent. The output must not depend on whether it is tracked."""

import copy
import gc
import hashlib
import inspect
import io
import pickle
import signal
import sys
import traceback
import warnings
import weakref

import torch
from scenario import Descent, batch, mlp, sgd, train
from torch import nn
from torch.utils.data import DataLoader


def digest(data):
    return hashlib.sha256(data if isinstance(data, bytes) else data.encode()).hexdigest()


def print_graph(graph, inputs):
    print(graph.code)
    return graph.forward


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        x = self.first(x)
        torch._dynamo.graph_break()
        return nn.Softmax(dim=1)(self.second(x))


class Warns(nn.Linear):
    def forward(self, x):
        warnings.warn("from the caller", stacklevel=4)
        return super().forward(x)


def compiling():
    hooked = mlp()
    hooked[0].register_forward_hook(lambda module, inputs, output: output + 1)
    in_place = Broken()
    in_place.compile(backend=print_graph)
    whole = torch.compile(hooked, backend=print_graph, fullgraph=True)
    function = torch.compile(lambda x: hooked(x) * 2, backend=print_graph, fullgraph=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*hook")
        for model in (torch.compile(Broken(), backend=print_graph), in_place, whole, function):
            print(model(batch()), model(batch()))

    # An optimizer changes what the agent hooks, which must not make Dynamo compile again.
    optimizer = torch.optim.Adam(hooked.parameters())
    print(whole(batch()), function(batch()))
    step = torch.compile(lambda: train(hooked, optimizer, 1), backend=print_graph)
    step()
    step()
    torch.compile(Descent(hooked.parameters(), {}).step, backend=print_graph, fullgraph=True)()
    print(hooked(batch()))


def exporting():
    model = mlp()
    handle = model.register_forward_pre_hook(print)
    handle.remove()
    print(handle.id, sorted(vars(model)), model._compiled_call_impl, model.call_super_init)
    print(torch.fx.symbolic_trace(model).code, torch.jit.script(model).code)
    print(torch.jit.trace(model, batch()).inlined_graph.str().count("aten::"))
    for strict in (False, True):
        print(torch.export.export(model, (batch(),), strict=strict).graph_module.code)
    stream = io.BytesIO()
    torch.save((copy.deepcopy(model), pickle.loads(pickle.dumps(sgd(model)))), stream)
    print(digest(stream.getvalue()))
    print(inspect.signature(nn.Module.__setstate__), inspect.signature(model.__setstate__))


def failing():
    try:
        mlp()(torch.ones(3))
    except RuntimeError as error:
        print([frame.name for frame in traceback.extract_tb(error.__traceback__)])
    try:
        next(iter(DataLoader([None], num_workers=1)))
    except TypeError as error:
        print(error)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        Warns(4, 4)(batch())
    print([(warning.filename, warning.lineno) for warning in caught])


def interrupting():
    """A signal handler's exception reaches the job even when the handler runs inside a hook."""

    def expire(number, frame):
        raise TimeoutError

    def work():
        signal.setitimer(signal.ITIMER_REAL, 0.0002)
        for _ in range(100_000):
            layer.register_parameter("extra", layer.weight)

    signal.signal(signal.SIGALRM, expire)
    layer, caught = nn.Linear(1, 1), 0
    for _ in range(100):
        try:
            work()
        except TimeoutError:
            caught += 1
    print(caught)


def releasing():
    gc.disable()
    model = mlp()
    model(batch())
    optimizer = sgd(model)
    train(model, optimizer, 3)
    print([parameter.tolist() for parameter in model.parameters()])
    torch.utils.swap_tensors(model[0].bias, nn.Parameter(torch.zeros(8)))
    references = [weakref.ref(model), weakref.ref(model[0]), weakref.ref(optimizer)]
    del model, optimizer
    print([reference() for reference in references])
    gc.enable()


def repeating():
    """What the agent keeps does not grow with steps, trials or forward calls."""
    counts = []
    for _ in range(3):
        for _ in range(100):
            model = mlp()
            model(batch())
            train(model, sgd(model), 2)
        gc.collect()
        sys._clear_type_cache()
        counts.append(sys.getallocatedblocks())
    print(counts[2] - counts[1] < 90)


torch.manual_seed(0)
for part in (releasing, repeating, failing, exporting, compiling, interrupting):
    gc.collect()
    part()
print(*sorted(sys.modules), sep="\n")
print([getattr(finder, "__name__", type(finder).__name__) for finder in sys.meta_path])
print(sorted(name[:16] for name in globals()))  # Dynamo adds some, with random endings.
