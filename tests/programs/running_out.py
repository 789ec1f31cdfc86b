"""usage: running_out.py JOB [ARGUMENT...]

Jobs that run out of something that no live block shows, and healthy ones that look as if they did. A job with
the argument `mended` is its own healthy twin. A test finds the line to blame by its comment.
"""

import array
import contextlib
import ctypes
import mmap
import multiprocessing
import os
import random
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

MIB = 1 << 20
NO_RESERVE = 0x4000
libc = ctypes.PyDLL(None)
libc.malloc.restype = libc.realloc.restype = libc.syscall.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
mended = "mended" in sys.argv
kept = []


def steps(count=60):
    for number in range(count):
        yield number
        libc.stepleak_step()


def pinned_heap():
    libc.mallopt(-3, 32 * MIB)  # M_MMAP_THRESHOLD, as glibc raises it by itself in a longer job.
    for step in steps():
        size = MIB + step * 64  # So it fits none of the earlier gaps.
        scratch = libc.malloc(size)
        ctypes.memset(scratch, 1, size)
        behind = ctypes.c_void_p(libc.malloc(size))
        kept.append(libc.realloc(behind, 600))  # pinned_heap
        libc.free(scratch)
        if mended:
            libc.free(kept.pop())


def files():
    for _ in steps():
        descriptor, path = tempfile.mkstemp()  # files
        os.unlink(path)
        if mended:
            os.close(descriptor)


def sockets():
    for _ in steps():
        pair = [end.detach() for end in socket.socketpair()]  # sockets
        for descriptor in pair if mended else ():
            os.close(descriptor)


def files_of_raw_calls():
    for _ in steps():
        libc.syscall(32, 0)  # dup


def pool_of_files():
    for step in steps():
        if step < 12:
            kept.append(os.open(os.devnull, os.O_RDONLY))


def threads():
    for _ in steps():
        timer = threading.Timer(600, print)
        timer.daemon = True
        timer.start()  # threads
        if mended:
            timer.cancel()
            timer.join()


def children():
    for _ in steps():
        kept.append(subprocess.Popen(["true"]))  # children
        if mended:
            kept.pop().wait()


def shared_files():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for step in steps():
            Path(folder, str(step % 3 if mended else step)).write_bytes(bytes(MIB // 4))  # shared_files


def moved_shared_files():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        draft, done = Path(folder, "draft"), Path(folder, "done")
        done.mkdir()
        for step in steps():
            draft.mkdir()
            (draft / "weights").write_bytes(bytes(MIB // 4))  # moved_shared_files
            if mended:
                (draft / "weights").unlink()
            draft.rename(done / str(step))


def many_shared_files():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for step in steps():
            for number in range(100):
                name = str(number) if mended else f"{step}-{number}"
                Path(folder, name).write_bytes(bytes(4096))  # many_shared_files


def shared_log():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as log:  # shared_log
        for _ in steps():
            log.seek(0, os.SEEK_SET if mended else os.SEEK_END)
            log.write(bytes(MIB // 4))


def memory_file():
    descriptor = libc.memfd_create(b"spool", 0)  # memory_file
    for step in steps():
        os.pwrite(descriptor, bytes(MIB // 4), 0 if mended else step * MIB // 4)


def files_of_children():
    Path("weights").write_bytes(b"x" * (MIB // 2))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "index").touch()
        for step in steps():
            subprocess.run(["cp", "weights", f"{folder}/{step % 3 if mended else step}"], check=True)


def pool_per_epoch():
    for _ in range(4):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for _ in steps(40):
                pool.apply(augment)


def augment():
    time.sleep(0.01)
    kept.append(b"x" * (MIB // 2 + len(kept)))  # pool_per_epoch
    if mended:
        kept.clear()


def touched_slots():
    slots = [libc.malloc(MIB // 4) for _ in range(200)]
    for step in steps():
        ctypes.memset(slots[step], 1, MIB // 4)


def touched_by_a_child():
    store = libc.malloc(200 * MIB)
    kept.append(bytearray(b"x" * (8 * MIB)))
    if os.fork() == 0:
        for step in steps():
            if step == 3:
                ctypes.memset((ctypes.c_char * 1).from_buffer(kept[0]), 1, 8 * MIB)  # Some copies too.
            ctypes.memset(store + step * MIB, 1, MIB)
        libc.exit(0)
    os.wait()


def raw_memory():
    for _ in steps():
        words = (0, MIB, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        start = libc.syscall(9, *map(ctypes.c_long, words))  # mmap
        if not mended:
            ctypes.memset(start, 1, MIB)


def copied_pages():
    count = 60 * 400
    texts = ["x" * 2000 + str(number) for number in range(count)]  # copied_pages
    packed = "".join(texts)
    if os.fork() == 0:
        for step in steps():
            for number in range(step * 400, step * 400 + 400):
                len(packed[number * 2000 : number * 2000 + 2000] if mended else texts[number])
        libc.exit(0)
    os.wait()


def touched_block():
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    store = mmap.mmap(-1, int(sys.argv[2]) * MIB, flags=flags)  # touched_block
    for _ in steps():
        store.write(bytes(MIB))


def mapped_file():
    with tempfile.TemporaryFile(dir=".") as file:
        file.write(bytes(60 * MIB))
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            for _ in steps():
                data.read(MIB)


def reserved_space():
    space = mmap.mmap(-1, 2048 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
    space.write(bytes(8 * MIB))
    for _ in steps():
        time.sleep(0.001)


def filling_arena():
    """As Arrow's allocator does, it gives back the set-up's pages only after some steps."""
    arena = mmap.mmap(-1, 1024 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
    arena[-70 * MIB :] = bytes(70 * MIB)
    for step in steps(200):
        arena.write(bytes(400 << 10))
        if step == 4:
            arena.madvise(mmap.MADV_DONTNEED, 954 * MIB, 70 * MIB)


def failing_imports():
    for _ in range(11_000):
        with contextlib.suppress(ImportError):
            __import__("not_installed")
        time.sleep(0.001)


def within_trials():
    for _ in range(4):
        libc.stepleak_trial()
        outputs = []
        for _ in steps(30):
            outputs.append(bytes(100_000))  # within_trials
            if mended:
                del outputs[:-2]


def small_and_fast():
    for _ in steps(6000):
        kept.append(bytes(2000))  # small_and_fast


def late_start():
    for step in steps(100):
        if step >= 100 - int(sys.argv[2]):
            kept.append(b"x" * (2 * MIB))  # late_start


def overwritten_ring():
    ring = [b"x" * (50_000 + number) for number in range(400)]
    for step in steps():
        ring[step] = b"y" * (50_000 + step)


def converted_in_place():
    rows = [[float(number)] * 20_000 for number in range(200)]
    for step in steps():
        rows[step] = array.array("f", rows[step])


def beside_a_draining_queue():
    queue = [b"x" * (50_000 + number) for number in range(400)]
    for step in steps():
        queue.pop()
        kept.append(b"y" * (50_000 + step))


def memo():
    """Its keys come from a set of 1,500, or are always new."""
    chance, table = random.Random(1), {}
    for _ in steps(300):
        for _ in range(4):
            key = chance.randrange(1500) if mended else chance.random()
            if key not in table:
                table[key] = bytes(20_000)  # memo
    kept.append(table)


def under_a_limit():
    """usage: under_a_limit NAME LIMIT JOB"""
    name, limit = sys.argv[2:4]
    del sys.argv[1:4]
    which = getattr(resource, f"RLIMIT_{name}")
    resource.setrlimit(which, (int(limit), resource.getrlimit(which)[1]))
    globals()[sys.argv[1]]()


globals()[sys.argv[1]]()
