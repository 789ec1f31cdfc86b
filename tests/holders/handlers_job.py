"""Each trial leaves objects with functions that the interpreter keeps for later."""

import ctypes
import os
import signal
import sys

shim = ctypes.PyDLL(None)


class Saver:
    def __init__(self):
        self.weights = bytes(1_000_000)
        self.previous = signal.signal(signal.SIGTERM, self.save)

    def save(self, *_):
        pass


class Exporter:
    def __init__(self):
        self.queue = bytes(1_000_000)
        os.register_at_fork(after_in_child=self.restart)

    def restart(self):
        pass


class Auditor:
    def __init__(self):
        self.events = bytes(1_000_000)
        sys.addaudithook(self.see)

    def see(self, *_):
        pass


def dump_on_request(state):
    previous = signal.getsignal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, lambda *_: (state, previous))


def run_trial():
    Saver()
    Exporter()
    Auditor()
    dump_on_request(bytearray(1_000_000))
    for _ in range(8):
        shim.stepleak_step()


for _ in range(6):
    shim.stepleak_trial()
    run_trial()
