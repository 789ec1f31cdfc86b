"""One line keeps as many bytes as the argument says, in each of 40 steps."""

import ctypes
import sys

shim = ctypes.PyDLL(None)
history = []
for _ in range(40):
    history.append(bytearray(int(sys.argv[1])))
    shim.stepleak_step()
