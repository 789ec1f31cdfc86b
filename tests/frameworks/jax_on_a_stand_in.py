"""JAX on the CPU, behind a back end that calls itself a GPU. usage: jax_on_a_stand_in.py keep|drop"""

import sys
import types

import jax
from jax._src import xla_bridge

probes = []


class Gpu:
    platform = "gpu"

    def local_devices(self):
        used = {"bytes_in_use": 50_000_000 + 8_000_000 * len(probes)}
        return [types.SimpleNamespace(local_hardware_id=1, memory_stats=lambda: used)]


@jax.jit
def update(x):
    return x + 1


x = update(update(jax.numpy.ones(4)))
xla_bridge._default_backend = Gpu()
for _ in range(100):
    x = update(x)
    if sys.argv[1] == "keep":
        probes.append(x)
