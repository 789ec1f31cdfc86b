"""Slows a workload's loop down, and tells by files in its folder how far it has got."""

import time
from pathlib import Path


def steps(count, seconds=5):
    for step in range(count):
        if step == count // 4:
            Path("under-way").touch()
        if step == count * 7 // 8:
            Path("far-enough").touch()
            # Letting go takes a last object graph, which must not be the one of the job's exit.
            while Path("attached").exists():
                time.sleep(0.01)
        time.sleep(seconds / count)
        yield step
