"""A graph is asked for in a second interpreter, where some versions of Python cannot take one."""

import sys

try:
    import _testcapi
except ImportError:
    sys.exit(77)

SCRIPT = """
import ctypes
process = ctypes.PyDLL(None)
if hasattr(process, "stepleak_snapshot"):
    process.stepleak_snapshot(b"inside")
print(sum(i for i in range(1000)), flush=True)
"""
print(_testcapi.run_in_subinterp(SCRIPT))
