"""The job's side of a benchmark of step time: each line of input asks for that many steps."""

import os
import sys
import time
from collections.abc import Callable


def take_turns(step: Callable[[], object]) -> None:
    print("ready", os.getpid(), flush=True)
    for line in sys.stdin:
        times = []
        for _ in range(int(line)):
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        print("times", *times, flush=True)
