"""A file declares the resources, pools and step kinds that it uses, and no others."""

import sys

from support.dumpfile import Pool, Resource, StepKind
from support.product import Stepleak

EXPLICIT = StepKind("explicit", "declared", 400, "calls of stepleak_step()")
HEAP = Pool(Resource("host_memory", None), "heap", "heap_blocks", "heap memory", "Heap blocks")

FORKING_JOB = """
import ctypes, os
shim = ctypes.CDLL(None)
shim.stepleak_step()
child = os.fork()
kept = bytes(100_000), shim.malloc(100_000)
shim.stepleak_step()
if child:
    os.waitpid(child, 0)
"""


def test_a_forked_child_declares_again(stepleak: Stepleak) -> None:
    parent, child = stepleak.preload(sys.executable, "-c", FORKING_JOB).processes()
    for process, steps, more in ((parent, [1, 2], {Resource("processes", None)}), (child, [1], set())):
        assert set(process.resources.values()) == {HEAP.resource, Resource("descriptors", None)} | more
        assert HEAP in process.pools.values()
        assert [*process.step_kinds.values()] == [EXPLICIT]
        assert [step.number for step in process.at("explicit_step")] == steps


def test_a_job_without_steps_declares_no_kind_of_them(stepleak: Stepleak) -> None:
    (process,) = stepleak.preload(sys.executable, "-c", "pass").processes()
    assert process.step_kinds == {}
    assert {pool.name for pool in process.pools.values()} <= {"heap", "mmap", "python", "descriptor"}
