"""A profiler and a tracer see the program's calls and lines, and no others."""

import cProfile
import pstats
import sys

lines = []


def work():
    import colorsys  # noqa: F401

    return [str(i) for i in range(3000)]


def trace(frame, event, _):
    lines.append((frame.f_code.co_filename.rpartition("/")[2], event))
    return trace


sys.settrace(trace)
work()
sys.settrace(None)
print(sorted(set(lines)))

with cProfile.Profile() as profile:
    work()
print(sorted(name for _, _, name in pstats.Stats(profile).stats))
