"""A new block may hold the pointers of whatever was there before. They make no holder."""

import pytest

from support.findings import held_by

# Native code keeps requests. Each buffer takes the place of one that was full of their addresses.
RECYCLING_JOB = """
import ctypes, sys
class Request: pass
process, keeper = ctypes.PyDLL(None), ctypes.PyDLL(sys.argv[1])
process.malloc.restype = process.realloc.restype = ctypes.c_void_p
size, final_size = map(int, sys.argv[2:])
buffers = []
for _ in range(40):
    request = Request()
    request.data = bytes(5000)
    keeper.keep(ctypes.py_object(request))
    scratch = [request] * (size // 8)
    del scratch, request
    buffers.append(process.realloc(ctypes.c_void_p(process.malloc(size)), final_size))
    process.stepleak_step()
"""


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("sizes", [(20_000, 20_000), (100_000, 100_000), (20_000, 12_000)], ids=str)
def test_a_recycled_block_does_not_hold_what_its_last_owner_did(stepleak, python_for, compiled, sizes, exact):
    keeper = compiled.library("holders/keeper.c", name="libkeeper.so")
    run = stepleak.preload(python_for("3.12"), "-c", RECYCLING_JOB, keeper, *sizes, exact=exact)
    report = run.check(status=1)
    buffers = held_by(report, "__main__.buffers")
    assert "__main__.Request" not in [kept["type"] for kept in buffers["objects"]]
    assert buffers["bytes_per_unit"] == pytest.approx(sizes[1], rel=0.05)
    (requests,) = [finding for finding in report["findings"] if "Request" in finding["summary"]]
    assert "static data of libkeeper.so" in requests["holder"]["detail"]


# The objects are older than their blocks, so only the pointers tell that they are kept.
CONTEXTS_JOB = """
import ctypes
class Request: pass
process = ctypes.PyDLL(None)
process.malloc.restype = ctypes.c_void_p
waiting, contexts = [Request() for _ in range(40)], []
while waiting:
    contexts.append(process.malloc(20_000))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(waiting[-1]))
    ctypes.c_size_t.from_address(contexts[-1]).value = id(waiting.pop())
    process.stepleak_step()
"""


def test_a_large_block_holds_what_the_job_put_into_it(stepleak, python_for):
    report = stepleak.preload(python_for("3.12"), "-c", CONTEXTS_JOB).check(status=1)
    gains = {kept["type"]: kept["per_unit"] for kept in held_by(report, "__main__.contexts")["objects"]}
    assert gains["__main__.Request"] == pytest.approx(1, abs=0.1)


# Prints how many pages 2,000 blocks bring in, which the job never touches.
UNTOUCHED_JOB = """
import ctypes, sys
def resident():
    with open("/proc/self/statm") as file: return int(file.read().split()[1])
process = ctypes.PyDLL(None)
process.prctl(41, 1, 0, 0, 0)  # No transparent huge pages.
process.stepleak_step()
before = resident()
for _ in range(2000): process.malloc(int(sys.argv[1]))
print(resident() - before)
"""


@pytest.mark.parametrize("size", [60_000, 300_000])
def test_clearing_brings_no_page_into_memory(stepleak, python_for, size):
    pages = int(stepleak.preload(python_for("3.12"), "-c", UNTOUCHED_JOB, size).job.stdout)
    assert pages < 2 * 2000  # The allocator's header takes one for each.
