"""The processor time of a request under `wrk` over bare's, in the second half of a run.

The servers work at the same time on one core, each under a `wrk` of its own on the next.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE

from common import HERE, Setup, rotated
from steps import print_ratios

SECONDS = 40


class Server:
    def __init__(self, setup: Setup, app: str, tracker: str, cleanup: contextlib.ExitStack) -> None:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory())
        command = setup.tracked(tracker, setup.python, HERE / "service.py", app)
        process = subprocess.Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)
        cleanup.enter_context(process)
        assert process.stdin is not None and process.stdout is not None
        self._input, self._output = process.stdin, process.stdout
        self.pid, self.port = map(int, self._output.readline().split())

    def seconds_and_requests(self) -> tuple[float, int]:
        print(file=self._input, flush=True)
        requests = int(self._output.readline())
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9, requests


def run_round(setup: Setup, app: str, trackers: Sequence[str]) -> dict[str, float]:
    own, other = sorted(os.sched_getaffinity(0))[setup.core :][:2]

    def load(server: Server) -> float:
        os.sched_setaffinity(server.pid, [own])
        wrk = ["wrk", "-t1", "-c16", f"-d{SECONDS + 1}s", f"http://127.0.0.1:{server.port}/score/7"]
        halves = []
        with subprocess.Popen(["taskset", "-c", str(other), *wrk], stdout=DEVNULL):
            for _ in range(2):
                time.sleep(SECONDS / 2)
                halves.append(server.seconds_and_requests())
        (earlier_seconds, earlier_requests), (seconds, requests) = halves
        return (seconds - earlier_seconds) / (requests - earlier_requests)

    with contextlib.ExitStack() as cleanup, ThreadPoolExecutor(len(trackers)) as pool:
        servers = [Server(setup, app, tracker, cleanup) for tracker in trackers]
        return dict(zip(trackers, pool.map(load, servers)))


def measure(setup: Setup, app: str) -> None:
    trackers = ["default", *(["other-default"] if setup.against else [])]
    everyone = ["bare", "bare-again", *trackers]
    print_ratios(
        app, [run_round(setup, app, rotated(everyone, turn)) for turn in range(setup.rounds)], trackers
    )
