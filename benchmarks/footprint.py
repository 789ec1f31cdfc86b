"""What a whole run costs: time with imports, the shim's memory, the dump's size, the time to check it."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from common import HERE, Command, Setup, print_row, rotated, spread

MEGABYTE = 1e6


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def run(command: Command, folder: str) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        job = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(job.pid, 0)
        seconds = time.perf_counter() - start
        job.returncode = os.waitstatus_to_exitcode(status)
        if job.returncode not in (0, 1):
            raise SystemExit(f"{command} exited {job.returncode}")
        output.seek(0)
        return Cost(seconds, usage.ru_maxrss * 1024, output.read())


def print_check(setup: Setup, name: str, folder: str, against: str | None = None) -> None:
    builds = {"check": setup.stepleak} | ({"other check": against} if against else {})
    costs: dict[str, list[Cost]] = {label: [] for label in builds}
    for turn in range(setup.rounds):
        for label in rotated(list(builds), turn):
            costs[label].append(run([builds[label], "check", "dump"], folder))
    for label, own in costs.items():
        memory = max(cost.peak_bytes for cost in own) / MEGABYTE
        print_row(f"{label}, {name}", f"{spread(cost.seconds for cost in own)} s, {memory:.0f} MB")


def whole_run(setup: Setup, name: str, *job: object) -> None:
    ratios = []
    for turn in range(setup.rounds):
        with tempfile.TemporaryDirectory() as folder:
            bare, tracked = (
                run(setup.tracked(tracker, setup.python, *job), folder) for tracker in ("bare", "default")
            )
            ratios.append(tracked.seconds / bare.seconds)
            if turn == setup.rounds - 1:
                print_row(f"whole run, {name}, over bare's {bare.seconds:.1f} s", spread(ratios))
                print_check(setup, name, folder)


def long_run(setup: Setup, steps: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = (setup.python, HERE / "healthy.py", steps)
        bare, tracked = (
            json.loads(run(setup.tracked(name, *job), folder).output) for name in ("bare", "default")
        )
        added = " ".join(f"{(more - less) / MEGABYTE:.0f}" for less, more in zip(bare, tracked))
        print_row(f"added resident MB at each fifth of {steps:,} steps", added)
        size = sum(file.stat().st_size for file in Path(folder, "dump").iterdir())
        print_row(f"dump of {steps:,} healthy steps", f"{size / MEGABYTE:.1f} MB")
        print_check(setup, f"{steps:,} healthy steps", folder)


def measure(setup: Setup, steps: int) -> None:
    whole_run(setup, "100 healthy steps", HERE / "healthy.py", 100)
    whole_run(setup, "the DTensorSpec job", HERE.parent / "examples/fsdp_fused_adamw.py")
    long_run(setup, steps)
