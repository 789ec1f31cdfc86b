"""Jobs for the fake GPU. usage: fake_jobs.py JOB [ARGUMENT]"""

import ctypes
import json
import os
import sys
import threading
import time
from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

MIB = 1 << 20
shim, driver, torch = CDLL(None), CDLL("libcuda.so.1"), CDLL("libc10_cuda.so")
torch.tensor_allocate.argtypes, torch.tensor_allocate.restype = [c_size_t], c_uint64
torch.tensor_free.argtypes = [c_uint64]
torch.memory_allocated.restype = torch.memory_reserved.restype = c_size_t


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_char * 128)]


class Load(ctypes.Structure):
    _fields_ = [("sizes", c_size_t * 3), ("meanwhile", ctypes.CFUNCTYPE(None))]


def start_cuda(device=0):
    context = c_void_p()
    driver.cuDevicePrimaryCtxRetain(byref(context), device)
    driver.cuCtxSetCurrent(context)


def steps(count):
    for step in range(count):
        yield step
        time.sleep(0.003)  # Readings of NVML get a share of the job's time.
        shim.stepleak_shim_step()


def device_memory(size):
    address = c_uint64()
    return address.value if driver.cuMemAlloc_v2(byref(address), c_size_t(size)) == 0 else None


def tensor(size):
    return torch.tensor_allocate(size) or sys.exit(1)


def mark(label):
    shim.stepleak_shim_mark(label.encode())


def make(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle


def plan_load(at_once=0, when_used=0, by_another_process=0, meanwhile=()):
    sizes = (at_once * MIB, when_used * MIB, by_another_process * MIB)
    driver.fake_plan_load(Load(sizes, meanwhile or ctypes.CFUNCTYPE(None)()))


def reporting_pool():
    """Keeps a block in each step, inside one allocation that is made up front."""
    start_cuda(1)
    arena, pool = device_memory(256 * MIB), shim.stepleak_pool(b"arrays")
    for step in steps(60):
        shim.stepleak_allocated(pool, c_void_p(arena + (2 * step + 1) * MIB), c_size_t(MIB))
        shim.stepleak_allocated(pool, c_void_p(arena + 2 * step * MIB), c_size_t(MIB))
        shim.stepleak_released(pool, c_void_p(arena + 2 * step * MIB))


def load_module(**plan):
    plan_load(**plan)
    return make(driver.cuModuleLoadData, None)


def capture(work):
    stream, graph = make(driver.cuStreamCreate, 0), c_void_p()
    driver.cuStreamBeginCapture_v2(stream, 0)
    result = work()
    driver.cuStreamEndCapture(stream, byref(graph))
    executable = make(driver.cuGraphInstantiateWithFlags, graph, c_uint64(0))
    driver.cuGraphDestroy(graph)
    return executable, result


def communicator(nccl):
    made = c_void_p()
    assert nccl.ncclCommInitRankConfig(byref(made), 4, UniqueId(b"z" * 128), 3, None) == 0
    return made


def leak_tensors(allocator):
    torch.set_allocator(allocator.encode())
    seen = []
    for step in steps(40):
        activation = tensor(7 * MIB)
        tensor(MIB)  # The leak.
        torch.tensor_free(activation)
        if step % 8 == 7:
            torch.empty_cache()
        seen.append((torch.memory_allocated(), torch.memory_reserved()))
    print(json.dumps({"seen": seen, "profiled": CDLL("libc10.so").profiled_reports()}))


def use_workspaces():
    """The tensors have the most, 15 MiB, at another moment than the pool, which has 23 MiB."""
    kernels, address = CDLL("libtorch_cuda.so"), c_uint64()

    def take(function, size):
        function(byref(address), c_size_t(size * MIB))
        return address.value

    take(kernels.take_workspace, 4)
    for _ in steps(3):
        resized = take(kernels._ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm, 10)
        torch.tensor_free(tensor(5 * MIB))
        torch.tensor_free(take(kernels.take_workspace, 9))
        torch.tensor_free(resized)


def fragment(allocator):
    torch.set_allocator(allocator.encode())
    first, _, third = tensor(16 * MIB), tensor(4 * MIB), tensor(20 * MIB)
    torch.tensor_free(first)
    torch.tensor_free(third)
    shim.stepleak_shim_mark(b"freed")
    torch.empty_cache()
    shim.stepleak_shim_mark(b"emptied")


def run_out_by_leak(count="1000"):
    for _ in steps(int(count)):
        activation = tensor(200 * MIB)
        tensor(20 * MIB)
        torch.tensor_free(activation)


def run_out_by_step():
    for step in steps(30):
        tensor(64 * 1024)  # A leak that is too small to matter.
        torch.tensor_free(tensor(1000 * MIB if step == 25 else 100 * MIB))


def run_out_by_fragments():
    pairs = [(tensor(MIB), tensor(19 * MIB)) for _ in range(45)]
    for _, large in pairs:
        torch.tensor_free(large)
    tensor(100 * MIB)


def recover_by_emptying_the_cache():
    for size in (600, 700):
        torch.tensor_free(tensor(size * MIB))


def survive_running_out():
    for step in steps(30):
        if step == 3:
            assert device_memory(2000 * MIB) is None


def leak_without_steps():
    for _ in range(30):
        device_memory(MIB)
        time.sleep(0.01)


def peak_on_two_devices():
    device_memory(3 * MIB)
    start_cuda(device=1)
    driver.cuMemFree_v2(c_uint64(device_memory(5 * MIB)))


def leak_modules():
    """The driver loads them at the launch, where it is not measured."""
    device_memory(MIB)
    for _ in steps(60):
        driver.cuLaunchKernel(*[None] * 11)


def load_and_unload():
    module = load_module(at_once=8, when_used=2)
    mark("module")
    make(driver.cuModuleGetFunction, module, b"scale")
    mark("function")
    plan_load(when_used=4)
    library = make(driver.cuLibraryLoadData, *[None] * 7)
    kernel = make(driver.cuLibraryGetKernel, library, b"scale")
    make(driver.cuKernelGetFunction, kernel)
    mark("kernel")
    plan_load(at_once=2, when_used=6)
    executable, _ = capture(lambda: None)
    mark("instantiated")
    driver.cuGraphLaunch(executable, None)
    mark("launched")

    questions = driver.fake_questions_about_room()
    for _ in range(100):
        make(driver.cuModuleGetFunction, module, b"scale")
        make(driver.cuKernelGetFunction, kernel)
        driver.cuGraphLaunch(executable, None)
    print(driver.fake_questions_about_room() - questions)

    driver.cuGraphExecDestroy(executable)
    mark("graph destroyed")
    driver.cuLibraryUnload(library)
    mark("library unloaded")
    driver.cuModuleUnload(module)
    mark("module unloaded")
    load_module(at_once=2)
    mark("loaded again")
    driver.cuDevicePrimaryCtxReset(0)
    mark("reset")


def keep_modules():
    for step in steps(60):
        module = load_module(at_once=8)
        make(driver.cuModuleGetFunction, module, f"kernel{step}".encode())


def replace_modules():
    for _ in steps(200):
        driver.cuModuleUnload(load_module(at_once=8))
    print(driver.fake_questions_about_room())


def load_beside_another_process():
    for step in steps(10):
        load_module(at_once=8)
        load_module(by_another_process=2 + 2 * step)


def load_beside_another_thread():
    @ctypes.CFUNCTYPE(None)
    def allocate_on_a_thread():
        thread = threading.Thread(target=device_memory, args=(32 * MIB,))
        thread.start()
        thread.join()

    load_module(at_once=8, meanwhile=allocate_on_a_thread)
    mark("after")


def keep_graphs(allocator):
    def work():
        output = tensor(4 * MIB)
        torch.tensor_free(tensor(16 * MIB))
        return output

    torch.set_allocator(allocator.encode())
    torch.tensor_free(tensor(20 * MIB))
    graphs = [capture(work) for _ in steps(30)]
    torch.tensor_free(graphs[0][1])
    mark("output freed")
    for executable, _ in graphs[:2]:
        driver.cuGraphExecDestroy(executable)
    mark("two destroyed")
    torch.empty_cache()
    mark("emptied")


def pin_segments(allocator):
    """Each step fills one segment, and keeps a tensor of it that is too small to get an object graph."""
    torch.set_allocator(allocator.encode())
    batches = []
    for _ in steps(40):
        tensor(512)
        torch.tensor_free(tensor(20 * MIB - 1024))
        batches.append(tensor(512))
        if len(batches) > 1:
            torch.tensor_free(batches.pop(0))


def leak_communicators():
    nccl = CDLL("libnccl.so.2")
    world = communicator(nccl)
    for _ in steps(24):
        nccl.ncclCommSplit(world, -1, 0, byref(c_void_p()), None)
        nccl.ncclCommSplit(world, 1, 0, byref(c_void_p()), None)


def split_without_blocking():
    nccl = CDLL("libnccl.so.2")
    world, parts = communicator(nccl), (c_void_p(), c_void_p())
    for part in parts:
        nccl.ncclCommSplit(world, 1, 0, byref(part), b"configuration")
        nccl.fake_finish_split(byref(part))
    nccl.ncclCommAbort(parts[1])


def use_cuda_13_4():
    """Memory in a locality domain of the second device, and whether the newest cuGraphAddNode is hooked."""
    properties = (ctypes.c_int * 16)(1, 0, 6, 1 | 1 << 8)
    driver.cuMemCreate(byref(c_uint64()), c_size_t(2 * MIB), properties, c_uint64(0))
    mark("created")
    function = c_void_p()
    driver.cuGetProcAddress(b"cuGraphAddNode", byref(function), 13040, c_uint64(0))
    found = (c_void_p * 4)()
    shim.dladdr(function, found)
    print(ctypes.string_at(found[0]).decode())


def replace_communicators():
    nccl = CDLL("libnccl.so.2")
    for _ in steps(24):
        nccl.ncclCommAbort(communicator(nccl))


def leak_nccl_buffers():
    nccl = CDLL("libnccl.so.2")
    communicator(nccl)
    for _ in steps(24):
        nccl.ncclMemAlloc(byref(c_void_p()), c_size_t(2 * MIB))


def allocate_around(event):
    device_memory(MIB)
    if event == "finalize":
        CDLL("libcupti.so.13").cuptiFinalize()
    elif event == "fork" and (child := os.fork()):
        os.waitpid(child, 0)
        return
    device_memory(2 * MIB)
    shim.stepleak_shim_mark(b"after")


def ask_for_future_forms():
    for name in (b"cuMemAllocManaged", b"cuMemAlloc"):
        function = c_void_p()
        driver.cuGetProcAddress(name, byref(function), 99000, c_uint64(0))
        ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_size_t)(function.value)(byref(c_uint64()), MIB)
    shim.stepleak_shim_mark(b"after")


def leave_cuda_alone():
    list(steps(3))
    with open("/proc/self/maps") as maps:
        assert not [line for line in maps if "libnvidia-ml" in line or "libcupti" in line]


if __name__ == "__main__":
    if os.environ.get("FAKE_PROFILER"):
        CDLL("libcupti.so.13").cuptiSubscribe(None, c_void_p(1), None)
    if sys.argv[1] != "leave_cuda_alone":
        start_cuda()
    globals()[sys.argv[1]](*sys.argv[2:])
