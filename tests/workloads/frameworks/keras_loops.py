"""One model, in a loop of each kind. usage: keras_loops.py fit|predict|eager keep|drop"""

import os
import sys

if os.environ.get("KERAS_BACKEND") == "torch":
    import torch  # noqa: F401  It must bring its own C++ library.
import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).standard_normal((640, 16), dtype=np.float32)
model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(1)])
model.compile("adam", "mse")
log = []


def note(*_, **_logs):
    log.append(np.ones(10_000))
    if sys.argv[2] == "drop":
        log.clear()


if sys.argv[1] == "fit":
    callback = keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(x, x[:, 0], batch_size=8, verbose=0, callbacks=[callback])
elif sys.argv[1] == "predict":
    callback = keras.callbacks.LambdaCallback(on_predict_batch_end=note)
    model.predict(x, batch_size=8, verbose=0, callbacks=[callback])
else:
    import tensorflow as tf

    # Keras begins a batch more than this has, and never ends that.
    model.evaluate(tf.data.Dataset.from_tensors((x, x[:, 0])).filter(lambda *_: True), verbose=0)
    for _ in range(80):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x) ** 2)
        model.optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        note()
print([float(weights.sum()) for weights in model.get_weights()])
