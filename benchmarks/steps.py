"""Mean step time over bare, pauses included, in the second half of a run.

One process for each tracker is alive at the same time, on the same cores. In that half they take turns
of a few steps, so a machine whose speed drifts slows them all alike. Each round starts new processes.
"""

import contextlib
import dataclasses
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

from common import HERE, Setup, print_row, rotated, spread

import frameworks

STEPS_PER_TURN = 5


class Job:
    """One process of train.py or frameworks.py."""

    def __init__(self, setup: Setup, workload: str, tracker: str, cleanup: contextlib.ExitStack) -> None:
        script = HERE / ("frameworks.py" if workload in frameworks.WORKLOADS else "train.py")
        command = setup.tracked(tracker, setup.python, script, workload, tracker)
        self.folder = folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.pid = 0
        self._setup = setup
        self._errors = folder / "errors"
        with self._errors.open("w") as errors:
            process = subprocess.Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE, stderr=errors, text=True)
        self._process = cleanup.enter_context(process)
        self.times: list[float] = []

    def answer(self, label: str) -> list[str]:
        for line in self._process.stdout or ():
            if line.startswith(label):
                return line.split()[1:]
        raise SystemExit(f"{self._process.args!r} ended early:\n{self._errors.read_text()[-2000:]}")

    def wait_until_ready(self) -> None:
        self.pid = int(self.answer("ready")[0])
        self._setup.pin(self.pid)

    def take_turn(self) -> None:
        self.start_steps(STEPS_PER_TURN)
        self.wait_for_steps()

    def start_steps(self, count: int) -> None:
        print(count, file=self._process.stdin, flush=True)

    def wait_for_steps(self) -> None:
        self.times += map(float, self.answer("times"))

    def end(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def wait(self) -> None:
        self._process.wait()


def run_round(setup: Setup, workload: str, trackers: Sequence[str], steps: int) -> dict[str, float]:
    with contextlib.ExitStack() as cleanup:
        jobs = {tracker: Job(setup, workload, tracker, cleanup) for tracker in trackers}
        for job in jobs.values():
            job.wait_until_ready()
            job.start_steps(steps // 2)
        for job in jobs.values():
            job.wait_for_steps()
        for turn in range(steps // 2 // STEPS_PER_TURN):
            for tracker in rotated(trackers, turn):
                jobs[tracker].take_turn()
        for job in jobs.values():
            job.end()
    means = {tracker: statistics.mean(job.times[len(job.times) // 2 :]) for tracker, job in jobs.items()}
    print(workload, *(f"{tracker} {1000 * mean:.2f} ms" for tracker, mean in means.items()), file=sys.stderr)
    return means


def measure(setup: Setup, workload: str, trackers: Sequence[str], steps: int, lanes: int) -> None:
    # The second bare process shows how much two equal ones differ.
    compared = [mode for mode in ("default", "exact") if f"other-{mode}" in trackers]
    everyone = ["bare", "bare-again", *trackers]

    def run_lane(lane: int) -> list[dict[str, float]]:
        own = dataclasses.replace(setup, core=setup.core + 2 * lane)
        turns = range(lane, setup.rounds, lanes)
        return [run_round(own, workload, rotated(everyone, turn), steps) for turn in turns]

    with ThreadPoolExecutor(lanes) as pool:
        rounds = [means for lane in pool.map(run_lane, range(lanes)) for means in lane]
    print_ratios(workload, rounds, trackers)
    for mode in compared:
        ratios = [means[mode] / means[f"other-{mode}"] for means in rounds]
        print_row(f"{workload}: {mode} over other-{mode}", spread(ratios, 3))


def print_ratios(workload: str, rounds: Sequence[dict[str, float]], trackers: Sequence[str]) -> None:
    bare = [(means["bare"] + means["bare-again"]) / 2 for means in rounds]
    print_row(f"{workload}: bare step, ms", spread((1000 * seconds for seconds in bare), 3))
    print_row(
        f"{workload}: bare over bare", spread((means["bare-again"] / means["bare"] for means in rounds), 3)
    )
    for tracker in trackers:
        ratios = [means[tracker] / seconds for means, seconds in zip(rounds, bare)]
        print_row(f"{workload}: {tracker} over bare", spread(ratios, 3))
