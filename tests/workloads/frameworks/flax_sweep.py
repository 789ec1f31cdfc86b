"""Trains a Flax model for each seed. usage: flax_sweep.py keep|drop"""

import sys

import jax
import jax.numpy as jnp
from flax import linen

model, x = linen.Dense(512), jnp.ones((8, 512))
ensemble = []


@jax.jit
def update(weights):
    gradients = jax.grad(lambda weights: jnp.mean(model.apply(weights, x) ** 2))(weights)
    return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, weights, gradients)


for seed in range(8):
    weights = model.init(jax.random.key(seed), x)
    for _ in range(10):
        weights = jax.block_until_ready(update(weights))
    print(float(weights["params"]["bias"].sum()))
    if sys.argv[1] == "keep":
        ensemble.append(weights)
