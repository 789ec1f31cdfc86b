"""The processor time of a request under `wrk` over bare's, for a whole run.

The servers work at the same time on one core, each under a `wrk` of its own on the next.
"""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

from common import HERE, Setup, rotated
from steps import print_ratios

SECONDS = 40


def seconds_on_core(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def start(setup: Setup, app: str, tracker: str, cleanup: contextlib.ExitStack) -> tuple[int, int]:
    """Gives the process and its port."""
    folder = cleanup.enter_context(tempfile.TemporaryDirectory())
    command = setup.tracked(tracker, setup.python, HERE / "service.py", app)
    server = subprocess.Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE, stderr=subprocess.DEVNULL)
    assert server.stdin is not None and server.stdout is not None
    cleanup.enter_context(server)
    cleanup.callback(server.stdin.close)
    pid, port = map(int, server.stdout.readline().split())
    return pid, port


def run_round(setup: Setup, app: str, trackers: Sequence[str]) -> dict[str, float]:
    own, other = sorted(os.sched_getaffinity(0))[setup.core :][:2]

    def load(server: tuple[int, int]) -> float:
        pid, port = server
        os.sched_setaffinity(pid, [own])
        before = seconds_on_core(pid)
        wrk = ["wrk", "-t1", "-c16", f"-d{SECONDS}s", f"http://127.0.0.1:{port}/score/7"]
        summary = subprocess.check_output(["taskset", "-c", str(other), *wrk], text=True)
        return (seconds_on_core(pid) - before) / int(re.findall(r"(\d+) requests in", summary)[0])

    with contextlib.ExitStack() as cleanup, ThreadPoolExecutor(len(trackers)) as pool:
        servers = [start(setup, app, tracker, cleanup) for tracker in trackers]
        return dict(zip(trackers, pool.map(load, servers)))


def measure(setup: Setup, app: str) -> None:
    trackers = ["default", *(["other-default"] if setup.against else [])]
    everyone = ["bare", "bare-again", *trackers]
    print_ratios(app, [run_round(setup, app, rotated(everyone, turn)) for turn in range(setup.rounds)], trackers)
