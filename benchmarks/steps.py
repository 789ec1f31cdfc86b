"""Mean step time over bare, pauses included, in the second half of a run.

One process for each tracker is alive at the same time, on the same cores. They take turns of a few
steps, so a machine whose speed drifts slows them all alike. Each round starts new processes.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from common import HERE, Setup, print_row, rotated, spread

STEPS_PER_TURN = 10


def answer(job: "subprocess.Popen[str]", label: str) -> list[str]:
    for line in job.stdout or ():
        if line.startswith(label):
            return line.split()[1:]
    raise SystemExit(f"{job.args!r} ended early; run it by hand to see why")


def take_turn(job: "subprocess.Popen[str]") -> list[float]:
    print(STEPS_PER_TURN, file=job.stdin, flush=True)
    return [float(word) for word in answer(job, "times")]


def run_round(setup: Setup, workload: str, trackers: Sequence[str], steps: int) -> dict[str, float]:
    with contextlib.ExitStack() as cleanup:
        jobs = {}
        for tracker in trackers:
            command = setup.tracked(tracker, setup.python, HERE / "train.py", workload, tracker)
            folder = cleanup.enter_context(tempfile.TemporaryDirectory())
            pipe, discard = subprocess.PIPE, subprocess.DEVNULL
            job = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=discard, text=True)
            jobs[tracker] = cleanup.enter_context(job)
        for job in jobs.values():
            setup.pin(int(answer(job, "ready")[0]))
        times: dict[str, list[float]] = {tracker: [] for tracker in trackers}
        for turn in range(steps // STEPS_PER_TURN):
            for tracker in rotated(trackers, turn):
                times[tracker] += take_turn(jobs[tracker])
        means = {tracker: statistics.mean(seconds[len(seconds) // 2 :]) for tracker, seconds in times.items()}
        print(
            workload, *(f"{tracker} {1000 * mean:.2f} ms" for tracker, mean in means.items()), file=sys.stderr
        )
        for job in jobs.values():
            assert job.stdin is not None
            job.stdin.close()
    return means


def measure(setup: Setup, workload: str, trackers: Sequence[str], steps: int) -> None:
    # The second bare process shows how much two equal ones differ.
    everyone = ["bare", "bare-again", *trackers]
    rounds = [run_round(setup, workload, rotated(everyone, turn), steps) for turn in range(setup.rounds)]
    bare = [(means["bare"] + means["bare-again"]) / 2 for means in rounds]
    print_row(f"{workload}: bare step, ms", spread(1000 * seconds for seconds in bare))
    print_row(
        f"{workload}: bare over bare", spread((means["bare-again"] / means["bare"] for means in rounds), 3)
    )
    for tracker in trackers:
        ratios = [means[tracker] / seconds for means, seconds in zip(rounds, bare)]
        print_row(f"{workload}: {tracker} over bare", spread(ratios, 3))
