"""The time and memory of `check` on the generated dump of many ranks, of which one leaks."""

import functools
import importlib
import random
import sys
import tempfile
import types
from pathlib import Path

from common import HERE, Setup
from footprint import print_check

SITES = 2000
CHANGES_PER_STEP = 50
LEAKING_RANK = 7


def write_dump(folder: Path, ranks: int, steps: int, version: int = 2) -> None:
    # The package's own __init__ needs pytest, and its writer does not.
    support = sys.modules["support"] = types.ModuleType("support")
    support.__path__ = [str(HERE.parent / "tests/support")]
    writer_for = functools.partial(
        importlib.import_module("support.dumpwriter").ProcessWriter, version=version
    )

    def records(leak: int) -> bytes:
        writer, dice = writer_for(), random.Random(0)
        start = len(writer.data)
        callers = [(f"call{depth}", "/env/site-packages/library.py", depth) for depth in range(20)]
        lines = [("train", "train.py", site // 20) for site in range(SITES)]
        sites = [
            writer.site("heap", (f"f{n}", "/env/site-packages/ops.py", n), *callers, line)
            for n, line in enumerate(lines)
        ]
        writer.snapshot(dict.fromkeys(sites, (4096, 1)), "time")
        for step in range(1, steps + 1):
            changed = dice.sample(sites[1 : 4 * CHANGES_PER_STEP], CHANGES_PER_STEP)
            live = {site: (dice.randrange(1, 10**6), dice.randrange(1, 9)) for site in changed}
            writer.snapshot(live | {sites[0]: (leak * step, step if leak else 0)})
        return bytes(writer.end().data[start:])

    healthy, leaking = records(0), records(8192)
    for rank in range(ranks):
        writer = writer_for(pid=100 + rank % 8, host=f"node{rank // 8}", rank=rank, world_size=ranks)
        writer.data += leaking if rank == LEAKING_RANK else healthy
        writer.save(folder)


def measure(setup: Setup, ranks: int) -> None:
    for steps in (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            # Every release reads format 1.
            write_dump(Path(folder, "dump"), ranks, steps, version=1 if setup.against else 2)
            print_check(setup, f"{ranks:,} ranks of {steps:,} steps", folder, setup.against)
