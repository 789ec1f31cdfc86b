"""Loses a reference at each step. Arguments: the library of loser.c, and the function that does the work.

The guilty line ends in `# loses`.
"""

import concurrent.futures
import ctypes
import os
import sys

process, library = ctypes.PyDLL(None), ctypes.PyDLL(sys.argv[1])
lose, hold = library.lose, library.hold
lose.argtypes = hold.argtypes = [ctypes.py_object]
step = process.stepleak_step
waiting = []
pool = concurrent.futures.ThreadPoolExecutor(1)


def make():
    return bytes(20_000)


def plain():
    data = make()
    size = len(data)
    lose(data)  # loses
    return size


def temporary():
    lose(make())  # loses


def beside_a_hold():
    data = make()
    hold(data)
    lose(data)
    library.release()


def from_a_queue():
    waiting.append(make())
    data = waiting.pop()
    lose(data)  # loses


def in_a_tuple():
    record = (make(), [], [])
    for innocent in range(20):
        len((innocent, [], []))
    lose(record)  # loses


class Sample:
    def __init__(self, vocabulary):
        self.vocabulary = vocabulary


def beside_a_shared_dict():
    """The collector does not track the dict, so it is met once for each sample."""
    if not waiting:
        vocabulary = {str(number): number for number in range(50_000)}
        waiting.extend(Sample(vocabulary) for _ in range(100_000))
    plain()


class Finalized:
    def __del__(self):
        self.is_closed = True


def beside_an_array_of_objects():
    """NumPy frees the old item while the array still points to it."""
    if not waiting:
        waiting.append(__import__("numpy").zeros(1, dtype=object))
    data = make()
    waiting[0][0] = (Finalized(), bytes(40_000_000), 1.0)
    lose(data)  # loses


def of_an_array():
    data = __import__("numpy").ones(2_500)
    lose(data)  # loses


def in_a_thread():
    pool.submit(plain).result()


def with_forks():
    plain()
    if os.fork() == 0:
        plain()
        os._exit(0)
    assert os.wait()[1] == 0


def under_a_tracer():
    lines = []

    def trace(frame, event, _argument):
        lines.append(event)
        return trace

    sys.settrace(trace)
    plain()
    step()
    assert sys.gettrace() is trace
    assert lines.count("line") == 5


work = globals()[sys.argv[2]]
for _ in range(60):
    work()
    if work is not under_a_tracer:
        step()
        assert sys.gettrace() is None
