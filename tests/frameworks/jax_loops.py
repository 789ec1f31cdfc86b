"""usage: jax_loops.py LOOP. Each takes 60 steps, or 3,000 for `rare`, and keeps arrays."""

import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

kept = []


def smooth(x):
    return jnp.tanh(x) + 1


def ahead_of_time(x):
    compiled = jax.jit(smooth).lower(x).compile()
    for _ in range(60):
        kept.append(compiled(x).block_until_ready())


def mapped(x):
    compiled = jax.pmap(smooth)
    for _ in range(60):
        kept.append(compiled(x.reshape(4, 32, 128)).block_until_ready())


def sharded(x):
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("data", "model"))
    x, compiled = jax.device_put(x, NamedSharding(mesh, PartitionSpec("data", "model"))), jax.jit(smooth)
    for _ in range(60):
        kept.append(compiled(x).block_until_ready())


def eager_optax(x):
    adam = optax.adam(0.01)
    state = adam.init(x)
    for _ in range(60):
        updates, state = adam.update(jax.grad(lambda x: smooth(x).sum())(x), state)
        x = optax.apply_updates(x, updates).block_until_ready()
        kept.append(x)


def rare(x):
    compiled, x = jax.jit(smooth), jnp.tile(x, (8, 8))
    for step in range(3000):
        x = compiled(x).block_until_ready()
        if step % 500 == 0:
            kept.append(x)


globals()[sys.argv[1]](jnp.ones((128, 128)))
print(float(kept[-1].sum()))
