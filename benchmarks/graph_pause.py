"""The pause and the memory of one object graph, beside a full collection, on a heap of so many objects.

stepleak run -o dump -- python benchmarks/graph_pause.py 10_000_000 [--strings] [--torch]
"""

import argparse
import ctypes
import gc
import statistics
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 3
OBJECTS_OF_RECORD = 5


class Record:
    def __init__(self, number: int) -> None:
        self.name = f"record {number}"
        self.tags = [number, []]


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def megabytes(key: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("objects", type=int)
    parser.add_argument(
        "--strings", action="store_true", help="in place of records, of which the collector tracks 3 in 5"
    )
    parser.add_argument("--torch", action="store_true", help="add PyTorch's own objects")
    arguments = parser.parse_args()
    if arguments.torch:
        __import__("torch._dynamo")
    gc.disable()
    make, count = (
        (str, arguments.objects) if arguments.strings else (Record, arguments.objects // OBJECTS_OF_RECORD)
    )
    data = [make(number) for number in range(count)]
    take_graph = ctypes.PyDLL(None).stepleak_snapshot

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    resident = megabytes("VmRSS")
    collections, graphs = zip(
        *((seconds(gc.collect), seconds(lambda: take_graph(b"pause"))) for _ in range(ROUNDS)), strict=True
    )
    print(
        f"{len(data):,} items in {resident:.0f} MB: gc.collect() {statistics.median(collections):.2f} s, "
        f"graph {statistics.median(graphs):.2f} s (at most {max(graphs):.2f}), "
        f"{megabytes('VmHWM') - resident:.0f} MB borrowed"
    )


if __name__ == "__main__":
    main()
