"""Keeps a buffer in each step until its input ends."""

import ctypes
import select
import sys

step = ctypes.CDLL(None).stepleak_shim_step
history = []
while not select.select([sys.stdin], [], [], 0.005)[0]:
    history.append(bytearray(20_000))
    step()
    if len(history) == 40:
        print("ready", flush=True)
