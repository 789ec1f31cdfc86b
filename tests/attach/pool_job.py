"""Keeps an array of 4 MiB in each step, in a pool on the GPU. usage: pool_job.py jax|cupy"""

import sys

import paced

if sys.argv[1] == "jax":
    import jax

    array, advance = jax.numpy.ones((1024, 1024)), jax.jit(lambda old: old * 0.5 + 1)
else:
    import cupy

    array, advance = cupy.ones((1024, 1024), "float32"), lambda old: old + 1
    cupy.empty(4 << 30, "uint8")
history = []
for _ in paced.steps(600, seconds=20):
    array = advance(array)
    history.append(array)
print(float(array.sum()))
