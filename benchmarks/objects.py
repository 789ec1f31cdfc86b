"""Prints the nanoseconds that it takes to make and drop one Python object or tensor in a loop of steps."""

import ctypes
import importlib
import sys
import threading
import time
from collections.abc import Callable

STEPS = 60
PER_STEP = 4000


def main(kind: str, thread_count: int) -> None:
    make: Callable[[int], object] = importlib.import_module("torch").empty if kind == "tensor" else bytes
    step = getattr(ctypes.PyDLL(None), "stepleak_step", lambda: None)
    barrier = threading.Barrier(thread_count, step)
    seconds: list[float] = []

    def work() -> None:
        for number in range(STEPS):
            start = time.thread_time()
            for _ in range(PER_STEP):
                make(40)
            if number >= STEPS // 2:
                seconds.append(time.thread_time() - start)
            barrier.wait()

    others = [threading.Thread(target=work) for _ in range(thread_count - 1)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
    print(sum(seconds) / len(seconds) / PER_STEP * 1e9)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
