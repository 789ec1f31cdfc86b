"""Leaks in many ways at once. Each way keeps objects of its own class, from its own line."""

import atexit
import collections
import contextvars
import ctypes
import functools
import gc
import sys
import threading
import weakref

process = ctypes.PyDLL(None)
process.malloc.restype = ctypes.c_void_p
keeper = ctypes.PyDLL(sys.argv[1])
ways = []


def way(function):
    ways.append(function)
    return function


class Kept:
    def __init__(self):
        self.data = bytearray(20_000)


def kept(name, classes={}):  # noqa: B006
    if name not in classes:
        classes[name] = type(name, (Kept,), {})
    return classes[name]()


history = []
by_user = collections.defaultdict(list)
first_index, second_index = {}, []


@way
def in_global():
    history.append(kept("InGlobal"))


@way
def under_data_key():
    by_user["".join(["confi", "dential"])].append(kept("UnderDataKey"))


@way
def in_two_places():
    item = kept("InTwoPlaces")
    first_index[len(first_index)] = item
    second_index.append([item])


class Registry:
    members = set()


@way
def in_class_attribute():
    Registry.members.add(kept("InClassAttribute"))


class Slotted:
    __slots__ = ("queue",)


class Plain:
    def __init__(self):
        self.unused = 1
        self.outputs = collections.OrderedDict()


slotted, plain = Slotted(), Plain()
slotted.queue = collections.deque()


@way
def in_slot():
    slotted.queue.append(kept("InSlot"))


@way
def in_attribute():
    plain.outputs[object()] = kept("InAttribute")


def make_recorder():
    seen = []

    def record():
        seen.append(kept("InClosure"))

    return record


recorder = make_recorder()
way(lambda: recorder())


@functools.cache
def lookup(key):
    return 1


@way
def in_cache():
    lookup(kept("InCache"))


@way
def in_exit_handler():
    atexit.register(id, kept("InExitHandler"))


errors = []


def fail():
    batch = kept("InTraceback")
    raise ValueError(len(batch.data))


@way
def in_traceback():
    try:
        fail()
    except ValueError as error:
        errors.append(error)


local = threading.local()
local.items = []
context = contextvars.ContextVar("context")
context.set([])


@way
def in_thread_local():
    local.items.append(kept("InThreadLocal"))


@way
def in_context():
    context.get().append(kept("InContext"))


def produce():
    produced = []
    while True:
        produced.append(kept("InGenerator"))
        yield


producer = produce()
way(lambda: next(producer))


def serve():
    served = []
    while True:
        requested.acquire()
        served.append(kept("InOtherThread"))
        answered.release()


requested, answered = threading.Semaphore(0), threading.Semaphore(0)
threading.Thread(target=serve, daemon=True).start()


@way
def in_other_thread():
    requested.release()
    answered.acquire()


newest = None


@way
def in_chain():
    global newest
    link = kept("InChain")
    link.previous, newest = newest, link


@way
def in_finalizer():
    item = kept("InFinalizer")
    weakref.finalize(item, id, item)


@way
def in_cycle():
    item = kept("InCycle")
    item.callbacks = [item.__init__]


@way
def in_native_code():
    keeper.keep(ctypes.py_object(kept("InNativeCode")))


@way
def lost_reference():
    process.Py_IncRef(ctypes.py_object(kept("LostReference")))


@way
def lost_block():
    process.malloc(30_000)


log = bytearray()


@way
def in_one_buffer():
    log.extend(bytes(20_000))


def main():
    gc.freeze()
    gc.disable()
    collections_before = gc.get_stats()
    own = []
    for _ in range(40):
        own.append(kept("InLocal"))
        for leak in ways:
            leak()
        process.stepleak_step()
    assert gc.get_stats() == collections_before


main()
