"""The pause of attaching, and step time over bare while attached and afterwards."""

import contextlib
import signal
import statistics
import subprocess
import time
from collections.abc import Sequence
from subprocess import DEVNULL, PIPE

from common import Setup, print_row, rotated, spread
from steps import STEPS_PER_TURN, Job

TURNS_AROUND_A_PAUSE = 4


def attach(setup: Setup, tracker: str, job: Job) -> subprocess.Popen[bytes]:
    if tracker == "memray":
        command = [setup.python, "-m", "memray", "attach", "-o", "memray.bin", "--no-compress", str(job.pid)]
    else:
        command = [setup.stepleak, "attach", "-o", "dump", str(job.pid)]
    return subprocess.Popen(command, cwd=job.folder, stdout=DEVNULL, stderr=PIPE)


def let_go(
    setup: Setup, tracker: str, job: Job, attaching: subprocess.Popen[bytes]
) -> subprocess.Popen[bytes]:
    if tracker == "memray":
        return subprocess.Popen([setup.python, "-m", "memray", "detach", str(job.pid)], stdout=DEVNULL)
    attaching.send_signal(signal.SIGINT)
    return attaching


def longest_delay(job: Job, command: subprocess.Popen[bytes], seconds: float) -> float:
    """Of a step over the usual one, until the command has ended or the time is up."""
    usual, first, start = statistics.median(job.times), len(job.times), time.monotonic()
    while command.poll() is None and time.monotonic() - start < seconds:
        job.take_turn()
    if command.returncode:
        raise SystemExit(f"{command.args!r} failed: {command.communicate()[1]!r}")
    for _ in range(TURNS_AROUND_A_PAUSE):
        job.take_turn()
    return max(job.times[first:]) - usual


def ratios(jobs: dict[str, Job], steps: int) -> dict[str, float]:
    for turn in range(steps // STEPS_PER_TURN):
        for name in rotated([*jobs], turn):
            jobs[name].take_turn()
    means = {name: statistics.mean(job.times[-steps // 2 :]) for name, job in jobs.items()}
    return {name: mean / means["bare"] for name, mean in means.items()}


def run_round(setup: Setup, trackers: Sequence[str], steps: int) -> dict[str, float]:
    figures = {}
    with contextlib.ExitStack() as cleanup:
        jobs = {name: Job(setup, "small_ops", "bare", cleanup) for name in ("bare", *trackers)}
        for job in jobs.values():
            job.wait_until_ready()
        ratios(jobs, 4 * STEPS_PER_TURN)
        commands = {}
        for name in trackers:
            commands[name] = attach(setup, name, jobs[name])
            figures[f"{name}: longest pause of attaching, s"] = longest_delay(
                jobs[name], commands[name], 60 if name == "memray" else 2
            )
        during = ratios(jobs, steps)
        for name in trackers:
            ending = let_go(setup, name, jobs[name], commands[name])
            figures[f"{name}: longest pause of letting go, s"] = longest_delay(jobs[name], ending, 60)
        after = ratios(jobs, steps)
        for name in trackers:
            figures[f"{name}: attached over bare"] = during[name]
            figures[f"{name}: afterwards over bare"] = after[name]
        for job in jobs.values():
            job.end()
    return figures


def measure(setup: Setup, with_memray: bool, steps: int) -> None:
    rounds = [run_round(setup, ["stepleak", *["memray"] * with_memray], steps) for _ in range(setup.rounds)]
    for name in sorted(rounds[0]):
        print_row(name, spread((figures[name] for figures in rounds), 3))
