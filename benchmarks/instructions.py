"""The instructions of a step over bare's, as Callgrind counts them, where timing is too noisy."""

import contextlib
import dataclasses
import re
import subprocess
from collections.abc import Sequence

from common import Setup, print_row
from steps import Job

# The default mode's hooks sleep in these, unless a full collection wakes them.
FIRST_STEP, STEPS = 76, 20


def count(setup: Setup, workload: str, tracker: str) -> float:
    valgrind = ("valgrind", "--tool=callgrind", "--instr-atstart=no", "--callgrind-out-file=counts")
    with contextlib.ExitStack() as cleanup:
        job = Job(dataclasses.replace(setup, wrapper=valgrind), workload, tracker, cleanup)
        job.wait_until_ready()
        for steps, instrumentation in ((FIRST_STEP, "on"), (STEPS, "off")):
            job.start_steps(steps)
            job.wait_for_steps()
            command = ["callgrind_control", f"--instr={instrumentation}", str(job.pid)]
            subprocess.run(command, check=True, capture_output=True)
        job.end()
        job.wait()
        return (
            int(re.findall(r"^totals: (\d+)", (job.folder / "counts").read_text(), re.MULTILINE)[0]) / STEPS
        )


def measure(setup: Setup, workload: str, trackers: Sequence[str]) -> None:
    bare = count(setup, workload, "bare")
    print_row(f"{workload}: millions of instructions in a bare step", f"{bare / 1e6:.1f}")
    for tracker in trackers:
        print_row(
            f"{workload}: instructions, {tracker} over bare", f"{count(setup, workload, tracker) / bare:.3f}"
        )
