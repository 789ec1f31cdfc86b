"""Compares the pause of one object graph with a full collection, on a heap of 500,000 objects.

stepleak run -o dump -- python benchmarks/graph_pause.py [--torch]
"""

import ctypes
import gc
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

OBJECTS = 500_000
ROUNDS = 7


class Record:
    def __init__(self, number: int) -> None:
        self.name = f"record {number}"
        self.tags = [number, {"parent": None, "children": []}]


def seconds(action: Callable[[], object]) -> float:
    start = time.thread_time()
    action()
    return time.thread_time() - start


def megabytes(key: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1000


def main() -> None:
    if "--torch" in sys.argv:
        __import__("torch._dynamo")
    gc.collect()
    records = [Record(0)]
    while (missing := OBJECTS - len(gc.get_objects())) > 0:
        records += [Record(number) for number in range(missing // 5 + 1)]
    take_graph = ctypes.PyDLL(None).stepleak_snapshot

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    resident = megabytes("VmRSS")
    pairs = [(seconds(gc.collect), seconds(lambda: take_graph(b"pause"))) for _ in range(ROUNDS)]
    collection, graph = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"{len(gc.get_objects()):,} tracked objects: gc.collect() {collection * 1000:.0f} ms, "
        f"graph {graph * 1000:.0f} ms ({graph / collection:.1f} times), "
        f"{megabytes('VmHWM') - resident:.0f} MB borrowed"
    )


if __name__ == "__main__":
    main()
