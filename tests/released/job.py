"""The job behind the dumps in this folder. Each of its 40 steps keeps 8 KiB."""

import ctypes

shim = ctypes.PyDLL(None)
history = []
for step in range(1, 41):
    history.append(bytearray(8192))
    shim.stepleak_step()
    if step == 10:
        shim.stepleak_mark(b"warm")
