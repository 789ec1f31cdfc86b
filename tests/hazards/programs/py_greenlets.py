"""Greenlets copy their part of the C stack away and swap the thread's frames, and allocate as they do it."""

# hazard-needs: greenlet
import ctypes
import threading

import greenlet

process = ctypes.PyDLL(None)
totals = []


def descend(depth, parent):
    if depth:
        return sum(map(descend, [depth - 1], [parent]))
    kept = []
    while parent.switch(len(kept)):
        kept.append(bytes(100 * len(kept)))
    return len(kept)


def schedule():
    tasks = [greenlet.greenlet(descend) for _ in range(30)]
    for depth, task in enumerate(tasks):
        task.switch(depth, greenlet.getcurrent())
    for turn in range(40):
        totals.append(sum(task.switch(True) for task in tasks))
        if turn % 20 == 10 and hasattr(process, "stepleak_snapshot"):
            process.stepleak_snapshot(b"suspended")
    totals.append(sum(task.switch(False) for task in tasks[::2]))


thread = threading.Thread(target=schedule)
thread.start()
schedule()
thread.join()
print(sum(totals))
