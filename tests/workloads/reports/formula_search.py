import random
import time

import numpy as np
import sympy

x, y = sympy.symbols("x y")
TERMS = [x, y, x * y, x**2, y**2, sympy.sin(x), sympy.cos(y), sympy.exp(-(x**2))]

random.seed(0)
xs, ys = np.random.default_rng(0).normal(size=(2, 200))
observed = xs * ys + np.sin(xs) + ys**2

best, best_error = None, float("inf")
deadline = time.monotonic() + 14
while time.monotonic() < deadline:
    candidate = sum(random.sample(TERMS, 3))
    predict = sympy.lambdify((x, y), candidate, "numpy")
    error = np.mean((predict(xs, ys) - observed) ** 2)
    if error < best_error:
        best, best_error = candidate, error
print(best, best_error)
