"""Takes graphs of a heap that stands still, and checks that they leave it as it was."""

import ctypes
import gc
import sys
import weakref

process = ctypes.PyDLL(None)
snapshot = process.stepleak_snapshot


class Watched:
    def __init__(self):
        self.own = self

    def __getattribute__(self, name):
        raise AssertionError("the walk ran the job's code")

    __repr__ = __len__ = __getattribute__


class Item:
    def __init__(self, number):
        self.pair = (float(number), f"secret value {number}")


def drop_after_walk():
    item = Item(0)
    reference = weakref.ref(item)
    snapshot(b"local")
    del item
    assert reference() is None


gc.disable()
snapshot(b"before")
items = [Item(number) for number in range(1000)]
garbage = weakref.ref(Watched())


def state():
    return sys.getallocatedblocks(), sys.getrefcount(items), sys.getrefcount(items[5]), gc.get_count()


states = [state(), state(), state()]
before = sys.getallocatedblocks()
for label in (b"first", b"second", b"third"):
    snapshot(label)
assert sys.getallocatedblocks() - before <= 2  # The two new variables.
assert state()[1:3] == states[0][1:3]
assert garbage() is not None
drop_after_walk()
