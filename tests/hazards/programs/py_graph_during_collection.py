"""An object graph is taken by a finalizer, while the collector has half cleared a cycle of functions."""

import ctypes
import gc

process = ctypes.PyDLL(None)


class Late:
    def __del__(self):
        if hasattr(process, "stepleak_snapshot"):
            process.stepleak_snapshot(b"collecting")
        print("finalized")


class Early:
    def __del__(self):
        # Too young for this collection's finalizers, so it dies as the cycle is cleared.
        self.cycle.append(Late())


def make_cycle():
    def function():
        pass

    class Class:
        pass

    early = Early()
    early.cycle = [function, Class, Class(), (item for item in [early]), early]


gc.disable()
make_cycle()
gc.collect()
