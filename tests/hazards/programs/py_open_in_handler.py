"""A native signal handler opens files at any moment, also while the interpreter builds a frame."""

import ctypes
import os
import time

library = ctypes.CDLL(os.path.join(os.environ["HAZARD_LIBS"], "libopen_on_timer.so"))
step = getattr(ctypes.CDLL(None), "stepleak_step", lambda: None)


def once(number):
    yield number


def descend(depth):
    return sum(once(depth)) + (descend(depth - 1) if depth else 0)


step()
library.open_every(200)
end = time.monotonic() + 1.5
while time.monotonic() < end:
    total = sum(descend(400) for _ in range(20))
    step()
library.open_every(0)
print(total)
