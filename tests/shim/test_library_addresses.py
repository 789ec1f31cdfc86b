"""A library's frames have their names wherever it was linked to start."""

import sys

import pytest

JOB = """if 1:
    import ctypes, sys
    library = ctypes.CDLL(sys.argv[1])
    for _ in range(40):
        library.keep_block()
        ctypes.PyDLL(None).stepleak_step()"""


@pytest.mark.parametrize("start", ["0", "0x400000"])
def test_a_stack_leads_through_the_library(stepleak, compiled, start):
    library = compiled.library("attach/loop.c", "-O0", f"-Wl,-Ttext-segment={start}")
    finding = stepleak.run(sys.executable, "-c", JOB, library).check(status=1)["findings"][0]
    functions = [frame["function"] for frame in finding["sites"][0]["frames"]]
    assert functions[:2] == ["new_block", "keep_block"] and "[frames omitted]" not in functions
