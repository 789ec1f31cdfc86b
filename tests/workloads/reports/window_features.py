import time

import numpy as np
from numba import njit


@njit
def spread(values):
    deviation = values.std()
    if deviation == 0:
        raise ValueError("flat signal")
    return deviation


@njit
def standardize(signal):
    centered = signal - signal.mean()
    return centered / spread(centered)


rng = np.random.default_rng(0)
kept = skipped = 0
deadline = time.monotonic() + 14
while time.monotonic() < deadline:
    signal = rng.normal(size=8000) if rng.random() < 0.7 else np.zeros(8000)
    try:
        kept += standardize(signal).max() < 5
    except ValueError:
        skipped += 1
    time.sleep(0.004)
print(kept, "windows kept,", skipped, "skipped")
