import argparse

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--summary", choices=["full", "scalar"], default="full")
args = parser.parse_args()


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Dense(256)(x))
        return nn.Dense(128)(x)


model = Classifier()
optimizer = optax.adam(1e-3)
params = model.init(jax.random.key(0), jnp.zeros((1, 64)))
state = optimizer.init(params)


@jax.jit
def train_step(params, state, x, y):
    def objective(p):
        logits = model.apply(p, x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), logits

    (loss, logits), grads = jax.value_and_grad(objective, has_aux=True)(params)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state, {"loss": loss, "logits": logits}


def main(params, state):
    rng = np.random.default_rng(0)
    history = []
    for _ in range(args.steps):
        x = rng.standard_normal((256, 64), dtype=np.float32)
        y = rng.integers(0, 128, 256)
        params, state, metrics = train_step(params, state, x, y)
        history.append(metrics if args.summary == "full" else float(metrics["loss"]))
    print("entries", len(history), "loss", float(metrics["loss"]))


main(params, state)
