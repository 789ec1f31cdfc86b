"""JAX's and CuPy's pools on the fake GPU. usage: fake_pool_jobs.py JOB LIBRARY keep|drop"""

import ctypes
import sys
import types
from concurrent.futures import ThreadPoolExecutor

from fake_jobs import MIB, device_memory, start_cuda, steps

Word = ctypes.c_size_t
kept = []


def pretend_to_import(name, module):
    module.__spec__ = types.SimpleNamespace(_initializing=False)
    sys.modules[name] = module
    __import__("colorsys")  # A library is hooked at the next import.
    return module


def jax(library, mode):
    plugin = ctypes.CDLL(library)
    plugin.GetPjrtApi.restype = ctypes.POINTER(ctypes.CFUNCTYPE(Word, ctypes.c_void_p))
    bridge = types.ModuleType("xla_bridge")
    bridge.register_plugin = lambda _name: plugin.GetPjrtApi()
    table = pretend_to_import("jax._src.xla_bridge", bridge).register_plugin("cuda")

    def call(entry, *words):
        arguments = (Word * 16)(0, 0, *words)
        assert table[entry](arguments) == 0
        return arguments

    call(15, 512 * MIB)
    weights = call(27, MIB)[14]
    for _ in steps(60):
        given, results = (Word * 1)(weights), (Word * 2)()
        lists = (Word * 2)(ctypes.addressof(given), ctypes.addressof(results))
        call(60, MIB, 0, ctypes.addressof(lists), 1, 1, ctypes.addressof(lists) + 8)
        weights, probe = results  # The donated weights are never destroyed.
        if mode == "drop":
            call(63, probe)
        else:
            kept.append(probe)


def cupy(library, mode):
    native, memory = ctypes.PyDLL(library), types.ModuleType("memory")
    native.make_type.restype = native.make_block.restype = ctypes.py_object
    native.make_block.argtypes = [ctypes.py_object, ctypes.py_object, Word, Word]
    memory.PooledMemory = native.make_type(b"memory.PooledMemory")
    memory.MemoryPointer = native.make_type(b"memory.MemoryPointer")
    pointer_type = object if mode == "reordered" else memory.MemoryPointer
    with ThreadPoolExecutor(1) as earlier_thread:
        earlier_thread.submit(bool).result()
        pretend_to_import("cupy.cuda.memory", memory)
        arena = device_memory(512 * MIB)
        for step in steps(60):
            kept.append(native.make_block(memory.PooledMemory, pointer_type, arena + step * MIB, MIB))
            if mode == "drop":
                earlier_thread.submit(kept.clear).result()


start_cuda(1)
globals()[sys.argv[1]](*sys.argv[2:])
