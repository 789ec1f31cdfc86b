"""A small, healthy loop for each framework beyond PyTorch. usage: frameworks.py WORKLOAD

Their steps take a millisecond or less, which is a tracker's worst case. Twenty are timed as one.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import lone_ray
from turns import take_turns

CALLS = 20
BATCH, WIDTH, DEPTH = 64, 256, 4
Step = Callable[[], object]


def repeated(call: Step) -> Step:
    def step() -> None:
        for _ in range(CALLS):
            call()

    return step


def jax(_: contextlib.ExitStack) -> Step:
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.02"  # Several processes share a GPU.
    library = import_module("jax")
    x = library.numpy.ones((BATCH, WIDTH))
    weights = [library.numpy.eye(WIDTH) for _ in range(DEPTH)]

    def loss(layers: Any, batch: Any) -> Any:
        return functools.reduce(lambda rows, layer: library.numpy.tanh(rows @ layer), layers, batch).mean()

    def update(layers: Any, batch: Any) -> Any:
        return [layer - 0.01 * slope for layer, slope in zip(layers, library.grad(loss)(layers, batch))]

    compiled = library.jit(update)

    def call() -> None:
        weights[:] = library.block_until_ready(compiled(weights, x))

    return repeated(call)


def tensorflow(_: contextlib.ExitStack) -> Step:
    tf = import_module("tensorflow")
    x, weights = tf.ones((BATCH, WIDTH)), [tf.Variable(tf.eye(WIDTH)) for _ in range(DEPTH)]

    def update() -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(functools.reduce(lambda rows, layer: tf.tanh(rows @ layer), weights, x))
        for layer, slope in zip(weights, tape.gradient(loss, weights)):
            layer.assign_sub(0.01 * slope)

    return repeated(tf.function(update, autograph=False))


def keras(_: contextlib.ExitStack) -> Step:
    library = import_module("keras")
    model = library.Sequential([library.layers.Dense(WIDTH, "tanh") for _ in range(DEPTH)])
    model.compile("adam", "mse")
    x = import_module("numpy").ones((CALLS * BATCH, WIDTH), "float32")
    return lambda: model.fit(x, x, batch_size=BATCH, verbose=0)


def cupy(_: contextlib.ExitStack) -> Step:
    library = import_module("cupy")
    grid = library.ones((1024, 1024), "float32")
    return repeated(lambda: float((0.5 * (library.roll(grid, 1, 0) + library.roll(grid, -1, 0))).max()))


def arrow(_: contextlib.ExitStack) -> Step:
    library, compute = import_module("pyarrow"), import_module("pyarrow.compute")
    table = library.table({name: range(20_000) for name in "abcd"})
    return repeated(lambda: compute.sum(table.filter(compute.greater(table["a"], 100))["b"]))


def ray(cleanup: contextlib.ExitStack) -> Step:
    library = cleanup.enter_context(lone_ray.started())
    task = library.remote(lambda size: bytes(size))
    return repeated(lambda: library.get(task.remote(200_000)))


def notebook(_: contextlib.ExitStack) -> Step:
    os.environ["IPYTHONDIR"] = os.getcwd()
    shell = import_module("IPython").InteractiveShell.instance()
    return repeated(lambda: shell.run_cell("total = sum(range(10_000))", store_history=True))


WORKLOADS = {one.__name__: one for one in (jax, tensorflow, keras, cupy, arrow, ray, notebook)}

if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        take_turns(WORKLOADS[sys.argv[1]](stack))
