"""usage: keeping_lines.py FIRST SECOND OTHER

In each step two lines add so many bytes to one list, and a third to another list.
"""

import ctypes
import sys

first, second, other = map(int, sys.argv[1:])
shim = ctypes.PyDLL(None)
history, log = [], []


def train():
    for _ in range(60):
        if first:
            history.append(bytearray(first))
        if second:
            history.append(bytearray(second))
        if other:
            log.append(bytearray(other))
        shim.stepleak_step()


train()
