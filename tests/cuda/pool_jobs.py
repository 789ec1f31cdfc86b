"""JAX and CuPy on a real GPU. usage: pool_jobs.py JOB [keep]

Each prints, as JSON, its result and the library's own count of bytes in use at each step.
"""

import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor

keeps = sys.argv[2:] == ["keep"]
kept, seen = [], []
step_ends = getattr(ctypes.CDLL(None), "stepleak_step", bool)


def jax_training():
    """Donates its weights, takes batches from the host, and keeps what a second function gives."""
    import flax.linen
    import jax
    import numpy
    import optax

    model = flax.linen.Sequential([flax.linen.Dense(1000), jax.nn.relu, flax.linen.Dense(300)])
    adam, random = optax.adam(1e-3), numpy.random.default_rng(0)
    weights = model.init(jax.random.key(0), numpy.ones((1, 300), "float32"))
    state = adam.init(weights)

    @jax.jit(donate_argnums=(0, 1))
    def update(weights, state, x):
        loss, slopes = jax.value_and_grad(lambda weights: ((model.apply(weights, x) - x) ** 2).mean())(
            weights
        )
        changes, state = adam.update(slopes, state)
        return optax.apply_updates(weights, changes), state, loss

    predict = jax.jit(model.apply)
    for _ in range(200):
        x = jax.device_put(random.random((2048, 300), "float32"))
        weights, state, loss = update(weights, state, x)
        kept.append(predict(weights, x))  # keeps
        jax.block_until_ready(kept[-1])
        del kept[: 0 if keeps else -3]
        seen.append((jax.devices()[0].memory_stats() or {}).get("bytes_in_use"))
        step_ends()
    return float(loss)


def jax_running_ahead():
    import jax

    update, x = jax.jit(lambda x: jax.numpy.tanh(x @ x)), jax.numpy.eye(4096)
    for _ in range(500):
        x = update(x)
    return float(x.sum())


def cupy_threads():
    """Makes its arrays in two pools, on threads that are older than the import."""
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(bool, range(100)))
        import cupy

        own, grid = cupy.cuda.MemoryPool(), cupy.arange(1 << 20, dtype="float32").reshape(512, -1)

        def relax(step):
            with cupy.cuda.using_allocator(own.malloc if step % 2 else cupy.get_default_memory_pool().malloc):
                return cupy.roll(grid, step, 0) * 0.5  # keeps

        for step in range(200):
            kept.append(threads.submit(relax, step).result())
            del kept[: 0 if keeps else -3]
            seen.append(cupy.get_default_memory_pool().used_bytes() + own.used_bytes())
            step_ends()
    return float(kept[-1].sum())


def cupy_beside_torch():
    import cupy
    import torch

    net = torch.nn.Linear(256, 256).cuda()
    adam = torch.optim.Adam(net.parameters())
    for _ in range(200):
        kept.append(cupy.ones((1024, 256), "float32"))  # keeps
        del kept[: 0 if keeps else -3]
        net(torch.from_dlpack(kept[-1])).sum().backward()
        adam.step()
        seen.append(cupy.get_default_memory_pool().used_bytes())
        step_ends()
    return float(kept[-1].sum())


print(json.dumps({"result": globals()[sys.argv[1]](), "seen": seen}))
