import time

import numpy as np
from numba import njit


def density(points, query, bandwidth):
    @njit
    def kernel_sum(points, query, bandwidth):
        total = 0.0
        for point in points:
            total += np.exp(-0.5 * ((point - query) / bandwidth) ** 2)
        return total

    return kernel_sum(points, query, bandwidth) / (len(points) * bandwidth)


rng = np.random.default_rng(0)
points = rng.normal(size=20_000)
outliers = 0
deadline = time.monotonic() + 25
while time.monotonic() < deadline:
    outliers += density(points, 2 * rng.normal(), 0.2) < 0.01
print(outliers, "outliers")
