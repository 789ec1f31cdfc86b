"""What the benchmarks share: how to start a job under each tracker, and how to state a spread."""

import contextlib
import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = list[str]


@dataclass(frozen=True)
class Setup:
    stepleak: str
    python: str  # With PyTorch.
    core: int  # Training steps are pinned to this core and the next.
    rounds: int
    against: str | None  # Another build of stepleak, which is measured beside this one.
    wrapper: Sequence[str] = ()  # A command that runs the job, inside the tracker.

    def pin(self, process: int) -> None:
        cores = sorted(os.sched_getaffinity(0))[self.core :][:2]
        for thread in Path(f"/proc/{process}/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    def tracked(self, tracker: str, *job: object) -> Command:
        """The job writes into its working directory. Trackers that it starts by itself add nothing here."""
        launcher = {
            "default": [self.stepleak, "run", "-o", "dump", "--"],
            "exact": [self.stepleak, "run", "-o", "dump", "--exact", "--"],
            "other-default": [str(self.against), "run", "-o", "dump", "--"],
            "other-exact": [str(self.against), "run", "-o", "dump", "--exact", "--"],
            "heaptrack": ["heaptrack", "--raw", "-o", "heaptrack"],
        }
        return [*launcher.get(tracker, []), *self.wrapper, *map(str, job)]


def spread(values: Iterable[float], digits: int = 2) -> str:
    """The median, then the lowest and the highest."""
    ordered = sorted(values)
    return f"{statistics.median(ordered):.{digits}f} ({ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f})"


def print_row(name: str, figure: str) -> None:
    print(f"{name:<58}{figure}", flush=True)


def rotated(names: Sequence[str], turn: int) -> list[str]:
    """So that nobody always goes first."""
    return [*names[turn % len(names) :], *names[: turn % len(names)]]
