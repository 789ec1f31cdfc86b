"""Loops that do something new after a long flat stretch. usage: late_leaks.py JOB [STEPS]

Each job is a function of the step. A comment names the line that a finding should blame.
"""

import collections
import ctypes
import gc
import json
import os
import random
import sys
import threading
import time
import tracemalloc

START, EPOCH, LAST = 5000, 1000, 140
process = ctypes.PyDLL(None)
process.malloc.restype = process.realloc.restype = ctypes.c_void_p
process.realloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
process.free.argtypes = [ctypes.c_void_p]
kept, other = [], []
dice = random.Random(0)
steps = int(sys.argv[2]) if sys.argv[2:] else START + 400


def work(step):
    return sum(len(row["text"]) for row in json.loads(json.dumps([{"text": str(step)}] * 40)))


def flat(_step):
    pass


def python_objects(step):
    if step >= START:
        kept.extend(bytes(67) for _ in range(100))  # python_objects


def objects_of_a_calm_caller(step):
    made = [bytes(67) for _ in range(100)]  # objects_of_a_calm_caller
    if step >= START:
        kept.extend(made)


def small_blocks(step):
    for _ in range(50 * (step >= START)):
        process.malloc(200)  # small_blocks


def last_objects(step):
    kept.extend(bytes(167) for _ in range(25 * (step >= steps - LAST)))  # last_objects


def last_blocks(step):
    for _ in range(25 * (step >= steps - LAST)):
        process.malloc(200)  # last_blocks


class Row:
    def __init__(self, size):
        self.text = bytes(size)


def more_rows_after_the_first_graphs(step):
    rows = 1 if step < 25 else 2
    kept.extend(Row(10_000 // rows) for _ in range(rows))
    if step == steps - 100:
        process.stepleak_snapshot(b"late")


def names_in_the_cache(step):
    """Python's cache of attributes keeps each name, up to 4,096 of them."""
    for name in "abc":
        hasattr(dice, f"{name}{step}")


def tensors(step):
    made = sys.modules["torch"].ones(2500)  # tensors
    if step >= START:
        kept.append(made)


def device_memory(step):
    if step == 0:
        other.append(ctypes.CDLL("libcuda.so.1"))
    address, driver = ctypes.c_uint64(), other[0]
    if step == 0:
        context = ctypes.c_void_p()
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(2 << 20)) == 0  # device_memory
    if step < START:
        driver.cuMemFree_v2(address)


def fragmentation(step):
    size = 100_000 + 16 * max(step - START, 0)  # So it fits none of the earlier gaps.
    scratch = process.malloc(size)
    ctypes.memset(scratch, 1, size)
    behind = process.realloc(process.malloc(size), 200)  # fragmentation
    process.free(scratch)
    if step < START:
        process.free(behind)


def once_an_epoch(step):
    if step % EPOCH == EPOCH - 1:
        kept.append([bytes(467) for _ in range(20_000)])  # once_an_epoch


def steady(_step):
    kept.extend(bytes(67) for _ in range(100))  # steady


def second_leak(step):
    steady(step)
    if step >= START:
        other.append([bytes(467) for _ in range(40)])  # second_leak


def steady_then_flat(step):
    if step < steps // 3:
        steady(step)


def emptied_each_epoch(step):
    steady(step)
    if step % 300 == 0:
        kept.clear()


def freed_at_two_thirds(step):
    steady_then_flat(step)
    if step == 2 * steps // 3:
        kept.clear()


ring = collections.deque(maxlen=1500)


def python_ring(_step):
    ring.append([bytes(dice.randrange(40, 400)) for _ in range(100)])


def leak_beside_full_ring(step):
    ring.append([bytes(67) for _ in range(100)])
    python_objects(step)


def leak_after_ring_fills(step):
    ring.append([bytes(67) for _ in range(100)])
    if step >= ring.maxlen:
        kept.extend(bytes(67) for _ in range(100))  # leak_after_ring_fills


def one_surge(step):
    if step == START:
        for _ in range(40_000):
            other[:] = [(*other, bytes(467))]  # one_surge


def chained_loss(step):
    loss = (sys.modules["torch"].ones(2000, requires_grad=True) * 2).sum()  # chained_loss
    other[:] = [loss + other[0] if step >= 1000 else loss]


def chained_loss_beside_objects(step):
    kept.extend([bytes(400) for _ in range(200)])
    loss = (sys.modules["torch"].ones(2000, requires_grad=True) * 2).sum()  # chained_loss_beside_objects
    other[:] = [loss + other[0] if other else loss]
    if step == steps - 100:
        process.stepleak_snapshot(b"late")


def malloc_ring(_step):
    for block in ring[0] if len(ring) == ring.maxlen else ():
        process.free(block)
    ring.append([process.malloc(dice.randrange(40, 400)) for _ in range(100)])


def garbage(_step):
    cycle = [[bytes(200) for _ in range(50)]]
    cycle.append(cycle)
    other[:] = [*other[-20:], cycle]


def swept_cache(step):
    other.append(bytes(267))
    if step % 128 == 127:
        other.clear()


def leak_beside_swept_cache(step):
    swept_cache(step)
    python_objects(step)


def small_leak_beside_large_cache(step):
    other.extend([bytes(167) for _ in range(10)])
    if step % 128 == 127:
        other.clear()
    kept.extend([bytes(167) for _ in range(25)])  # small_leak_beside_large_cache


def descriptors(step):
    opened = os.open(__file__, os.O_RDONLY)  # descriptors
    if step < START:
        os.close(opened)


def growing_lists(step):
    if step == 0:
        kept.extend([] for _ in range(1000))
    for history in kept:
        history.append(None)  # growing_lists


def large_objects(_step):
    kept.append(bytes(20_000))  # large_objects


def new_code(step):
    """Each code object is likely to get the address of the one before, which had another line."""
    exec(compile("\n" * (step % 3) + "kept[:] = [bytes(20_000)]", "made.py", "exec"))


def with_tracemalloc(step):
    if step == START - 300:
        tracemalloc.start()
    if step == START + 20:
        tracemalloc.stop()
    python_objects(step)


def forks(step):
    if step == START and os.fork() == 0:
        process.stepleak_step()
        kept.extend(bytes(67) for _ in range(3000))  # forks
        process.stepleak_mark(b"child")
        os._exit(0)


def waits(step):
    """Another thread allocates meanwhile, as NCCL's watchdog does."""

    def watchdog():
        while True:
            process.free(process.malloc(100_000))
            time.sleep(0.005)

    if step == 0:
        threading.Thread(target=watchdog, daemon=True).start()
    if step > 300 and step % 50 == 0:
        time.sleep(0.2)


def only_objects_after_the_steps(step):
    deadline, chain = time.monotonic() + 4, None
    while step == steps - 1 and time.monotonic() < deadline:
        for _ in range(100):
            chain = (chain, bytes(400))  # only_objects_after_the_steps
        time.sleep(0.002)
    kept[:] = [chain]


job = globals()[sys.argv[1]]
if job in (tensors, chained_loss, chained_loss_beside_objects):
    __import__("torch")
gc.collect()
for number in range(steps):
    work(number)
    job(number)
    process.stepleak_step()
