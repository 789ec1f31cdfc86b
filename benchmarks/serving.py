"""The time of a request under `wrk` over bare's. The servers take turns on one core, and `wrk` has the next."""

import contextlib
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from subprocess import PIPE

from common import HERE, Setup, rotated
from steps import print_ratios

FIRST_TURNS, TIMED_TURNS = 4, 12  # Of a second each.


def start(setup: Setup, app: str, tracker: str, core: int, cleanup: contextlib.ExitStack) -> str:
    """Gives the address."""
    folder = cleanup.enter_context(tempfile.TemporaryDirectory())
    command = setup.tracked(tracker, setup.python, HERE / "service.py", app)
    server = subprocess.Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE, stderr=subprocess.DEVNULL)
    assert server.stdin is not None and server.stdout is not None
    cleanup.enter_context(server)
    cleanup.callback(server.stdin.close)
    pid, port = map(int, server.stdout.readline().split())
    os.sched_setaffinity(pid, [core])
    return f"http://127.0.0.1:{port}/score/7"


def requests_per_second(address: str, core: int) -> float:
    command = ["taskset", "-c", str(core), "wrk", "--threads=1", "--connections=16", "--duration=1s", address]
    return float(re.findall(r"Requests/sec: *(\S+)", subprocess.check_output(command, text=True))[0])


def run_round(setup: Setup, app: str, trackers: Sequence[str]) -> dict[str, float]:
    own, other = sorted(os.sched_getaffinity(0))[setup.core :][:2]
    rates: dict[str, list[float]] = {tracker: [] for tracker in trackers}
    with contextlib.ExitStack() as cleanup:
        addresses = {tracker: start(setup, app, tracker, own, cleanup) for tracker in trackers}
        for turn in range(FIRST_TURNS + TIMED_TURNS):
            for tracker in rotated(trackers, turn):
                rates[tracker].append(requests_per_second(addresses[tracker], other))
    return {tracker: 1 / statistics.mean(own[FIRST_TURNS:]) for tracker, own in rates.items()}


def measure(setup: Setup, app: str) -> None:
    trackers = ["default", *(["other-default"] if setup.against else [])]
    everyone = ["bare", "bare-again", *trackers]
    print_ratios(app, [run_round(setup, app, rotated(everyone, turn)) for turn in range(setup.rounds)], trackers)
