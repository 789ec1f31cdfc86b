"""From 3.12, os.fork warns if the process has more than one thread, whoever started it."""

# hazard-flags: -W error
import os
import warnings


def fork_and_wait():
    child = os.fork()
    if child == 0:
        os._exit(len([str(i) for i in range(1000)]) % 7)
    print("child exited", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


fork_and_wait()
# CPython discards the exception that -W error makes of this warning, so record it as well.
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    fork_and_wait()
print("warnings:", [warning.category.__name__ for warning in caught])
