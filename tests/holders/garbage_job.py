"""Leaves cycles in the oldest generation. Arguments: what they hold, the collector's state, steps."""

import collections
import ctypes
import gc
import sys

contents, collector, steps = sys.argv[1:]
process = ctypes.PyDLL(None)
CONTENTS = {
    "objects": lambda: [[] for _ in range(5)],
    "classes": lambda: type("Handler", (Connection,), {}),
    "buffers": lambda: bytes(20_000),
    "numbers": lambda: [float(i) for i in range(300)],
}


class Connection:
    def __init__(self):
        self.own = self
        self.contents = CONTENTS[contents]()


def serve():
    # They live long enough to be promoted.
    still_open = collections.deque(maxlen=None if collector == "kept" else 40)
    for _ in range(int(steps)):
        still_open.extend(Connection() for _ in range(20))
        gc.collect(1)
        if collector == "frozen":
            gc.freeze()
        process.stepleak_step()


gc.collect()
if collector == "disabled":
    gc.disable()
gc.set_threshold(0 if collector == "zero" else 1000, 10, 10)
serve()
