"""The debug allocator of -X dev stays in place and finds nothing wrong, up to and during exit."""

# hazard-flags: -X dev
import ctypes
import sys
import threading

allocate, release = ctypes.pythonapi.PyMem_Malloc, ctypes.pythonapi.PyMem_Free
allocate.argtypes, allocate.restype = [ctypes.c_size_t], ctypes.c_void_p
release.argtypes, release.restype = [ctypes.c_void_p], None


def work():
    for size in (8, 600, 100_000):
        block = allocate(size)
        print("fill and guard bytes:", ctypes.string_at(block + size - 2, 4).hex())
        release(block)
    return {str(i): bytearray(i % 700) for i in range(5000)}


print("dev mode:", sys.flags.dev_mode)
freed_at_exit = work()
thread = threading.Thread(target=work)
thread.start()
thread.join()
