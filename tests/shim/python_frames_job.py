"""Keeps blocks of telling sizes from awkward places. Each line that keeps one names its size in a comment."""

import ctypes
import threading

process = ctypes.PyDLL(None)
libc = ctypes.CDLL(None)  # Its calls release the GIL.
libc.malloc.restype = ctypes.c_void_p
Compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
Body = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
kept = [None] * 10


def größe_測定():
    libc.malloc(70_001)  # 70001


def generate():
    yield
    libc.malloc(
        70_002,
    )
    yield


def compare(_left, _right):
    libc.malloc(70_003)  # 70003
    return 0


def sort():
    libc.qsort((ctypes.c_int * 2)(), 2, 4, Compare(compare))  # calls back


def recurse(depth):
    return recurse(depth - 1) if depth else libc.malloc(70_004)  # 70004


def allocate(size):
    libc.malloc(size)


def on_thread():
    libc.malloc(70_005)  # 70005


def start_native_thread():
    thread = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, libc.malloc, ctypes.c_void_p(70_006))  # 70006
    libc.pthread_join(thread, None)


def make(small, large):
    first = b"s" * small  # small
    second = b"l" * large  # large
    return first, second


process.stepleak_mark(b"before")
größe_測定()
list(generate())
sort()
recurse(600)
thread = threading.Thread(target=on_thread)
thread.start()
thread.join()
start_native_thread()
for index in range(10):
    kept[index] = make(300, 3000)
for number in range(20):  # Each code object dies before the next takes its address.
    exec(
        compile(
            "\n" * number + f"for _ in 'abcd': libc.malloc({71_000 + number})", f"made{number}.py", "exec"
        )
    )
for _ in range(5):
    allocate(72_001)  # 72001
    allocate(72_002)  # 72002
process.stepleak_mark(b"kept")
kept.clear()
process.stepleak_mark(b"freed")
