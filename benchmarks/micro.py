"""The nanoseconds that tracking adds to one allocation and its release."""

import subprocess
import tempfile
from pathlib import Path

from common import HERE, Setup, print_row, spread


def added_cost(setup: Setup, name: str, tracker: str, *job: object) -> None:
    def nanoseconds(under: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = setup.tracked(under, *job)
            return float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)

    pairs = [(nanoseconds("bare"), nanoseconds(tracker)) for _ in range(setup.rounds)]
    added = spread((tracked - bare for bare, tracked in pairs), 1)
    print_row(f"{name}, {tracker}", f"{added} ns more than {min(bare for bare, _ in pairs):.1f}")


def measure(setup: Setup) -> None:
    with tempfile.TemporaryDirectory() as folder:
        heap = Path(folder, "heap")
        subprocess.run(["cc", "-O2", "-pthread", HERE / "heap.c", "-o", heap], check=True)
        for threads in (1, 4, 16):
            added_cost(setup, f"malloc and free, {threads} threads", "default", heap, threads, 0, 30_000_000)
        for threads in (1, 4):
            added_cost(setup, f"malloc and free, {threads} threads", "exact", heap, threads, 0, 1_000_000)
            added_cost(
                setup, f"the same 60 frames deep, {threads} threads", "exact", heap, threads, 60, 1_000_000
            )
    for kind in ("object", "tensor"):
        for threads, tracker in ((1, "default"), (4, "default"), (1, "exact")):
            added_cost(
                setup,
                f"Python {kind}, {threads} threads",
                tracker,
                setup.python,
                HERE / "objects.py",
                kind,
                threads,
            )
