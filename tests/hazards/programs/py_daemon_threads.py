"""Daemon threads go on allocating without the GIL while the interpreter shuts down and frees their states."""

import os
import threading
import time
import zlib

data = os.urandom(20_000)


def compress_forever():
    while True:
        zlib.compress(data)


for _ in range(4):
    threading.Thread(target=compress_forever, daemon=True).start()
time.sleep(0.7)
print("leaving")
