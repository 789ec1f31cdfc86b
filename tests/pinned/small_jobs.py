"""Jobs that no other test has as a file. usage: small_jobs.py JOB [ARGUMENT]"""

import ctypes
import mmap
import os
import signal
import sys
import threading
import time

shim = ctypes.PyDLL(None)
history, by_name = [], {}


def steps(count):
    for step in range(int(count)):
        yield step
        shim.stepleak_step()


def keep(count="40", size="8192"):
    for step in steps(count):
        history.append(bytearray(int(size)))
        if step == 10:
            shim.stepleak_mark(b"warm")


def keep_on_odd_ranks():
    keep(size=20_000 * (int(os.environ["RANK"]) % 2))


def keep_nothing(count="40"):
    for _ in steps(count):
        history[:] = [bytearray(50_000)]


def get_killed(size):
    keep(size=size)
    os.kill(os.getpid(), signal.SIGKILL)


def level_off():
    for step in steps(120):
        by_name[step % 40] = bytearray(50_000)


def scatter():
    lines = "".join(f"    kept.append(shim.malloc({500 + line}))\n" for line in range(60))
    scope = {"shim": shim, "kept": [None] * 10_000}
    exec(compile(f"def touch():\n{lines}    del kept[-60:]\n", "many_lines.py", "exec"), scope)
    for _ in steps(40):
        scope["touch"]()


def start_threads():
    for _ in steps(30):
        threading.Thread(target=time.sleep, args=(1000,), daemon=True).start()


def open_files():
    for _ in steps(60):
        os.open(os.devnull, os.O_RDONLY)


def map_memory():
    for _ in steps(40):
        by_name[len(by_name)] = mmap.mmap(-1, 1 << 16)


def keep_without_steps():
    for _ in range(240):
        history.append(bytearray(20_000))
        time.sleep(0.05)


def keep_for_a_trial():
    for _ in range(4):
        shim.stepleak_trial()
        keep(30)
        history.clear()


globals()[sys.argv[1]](*sys.argv[2:])
