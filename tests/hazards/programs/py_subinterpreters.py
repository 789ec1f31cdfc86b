"""Interpreters come and go on several threads. From 3.12 each has a GIL and pools of its own."""

import importlib.util
import sys
import threading

name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
if importlib.util.find_spec(name) is None:
    sys.exit(77)
interpreters = importlib.import_module(name)
SCRIPT = """
import colorsys, os
kept = [{str(i): bytes(i % 900)} for i in range(20_000)]
os.write(1, b"%d\\\\n" % len(kept))
"""


def work():
    for _ in range(2):
        interpreter = interpreters.create()
        interpreters.run_string(interpreter, SCRIPT)
        interpreters.destroy(interpreter)


threads = [threading.Thread(target=work) for _ in range(3)]
for thread in threads:
    thread.start()
work()
for thread in threads:
    thread.join()
