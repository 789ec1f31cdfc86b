"""Measures what stepleak costs. Figures are the median, then the lowest and the highest, of the rounds."""

import argparse
import os
import sys

import attaching
import footprint
import instructions
import micro
import ranks
import service
import serving
import steps
from common import Setup

import frameworks

PARTS = ("gpt", "small_ops", "small_ops_healthy", "loader", "micro", "footprint", "ranks", "attach")
OTHER_PARTS = (*frameworks.WORKLOADS, *service.APPS)
TRACKERS = ("default", "exact", "heaptrack", "memray", "memray-native", "tracemalloc", "torch-history")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"of {', '.join(PARTS)} (default: all), or of {', '.join(OTHER_PARTS)}",
    )
    parser.add_argument("--stepleak", default="stepleak", help="the command to measure")
    parser.add_argument("--against", help="another stepleak, to measure beside it in step time and ranks")
    parser.add_argument(
        "--python", default=sys.executable, help="an interpreter with PyTorch, or with the framework"
    )
    parser.add_argument("--trackers", nargs="+", choices=TRACKERS, default=TRACKERS[:2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=200, help="of each training workload")
    parser.add_argument("--long-steps", type=int, default=10_000, help="of the long healthy job")
    parser.add_argument("--ranks", type=int, default=1024, help="of the generated dump")
    parser.add_argument("--core", type=int, default=0, help="pin jobs to this core and the next")
    parser.add_argument("--lanes", type=int, default=1, help="rounds of training at once, on two cores each")
    parser.add_argument(
        "--instructions", action="store_true", help="count a step's, with Valgrind, in place of time"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*PARTS, *OTHER_PARTS}:
        parser.error(f"no such part: {', '.join(unknown)}")
    if arguments.core + 2 * (arguments.lanes - 1) >= len(os.sched_getaffinity(0)):
        parser.error("this machine has too few cores: lower --core or --lanes")

    os.environ.update(OMP_NUM_THREADS="1", PYTHONHASHSEED="0")
    # By chance, one of two equal processes gives the top of its heap back in each step, and is slower for it.
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(1 << 30), MALLOC_MMAP_THRESHOLD_=str(32 << 20))
    setup = Setup(arguments.stepleak, arguments.python, arguments.core, arguments.rounds, arguments.against)
    others = [f"other-{mode}" for mode in TRACKERS[:2] if arguments.against and mode in arguments.trackers]
    trackers = [*arguments.trackers, *others]
    for part in arguments.parts or PARTS:
        if part == "micro":
            micro.measure(setup)
        elif part == "footprint":
            footprint.measure(setup, arguments.long_steps)
        elif part == "attach":
            attaching.measure(setup, "memray" in arguments.trackers, arguments.steps)
        elif part == "ranks":
            ranks.measure(setup, arguments.ranks)
        elif part in service.APPS:
            serving.measure(setup, part)
        elif arguments.instructions:
            instructions.measure(setup, part, trackers)
        else:
            steps.measure(setup, part, trackers, arguments.steps, arguments.lanes)


if __name__ == "__main__":
    main()
