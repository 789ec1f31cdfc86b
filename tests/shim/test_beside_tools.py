"""Other tools in the same process. Tracking goes on beside them, or else the run does not pass."""

import ctypes.util
import sys
from pathlib import Path

import pytest

from support.programs import execute
from support.scenes import gating

JOB = Path(__file__).parent / "beside_tools_job.py"
KEEPING_LINE = 12


@pytest.mark.parametrize(
    ("tool", "flags"),
    [
        ("coverage", "-m coverage run --branch"),
        ("cProfile", "-m cProfile -o profile"),
        ("profile", "-m profile -o profile"),
        ("tracemalloc", "-X tracemalloc=5"),
        ("greenlet", ""),
    ],
)
def test_a_leak_has_its_line_and_holder_beside_a_tool(stepleak, tool, flags):
    report = stepleak.preload(sys.executable, *flags.split(), JOB, tool, 200).check(status=1)
    line, _, rate = gating(report)[0]
    assert line == KEEPING_LINE and rate > 200 * 140
    assert any("kept" in word for word in report["findings"][0]["holder"]["path"])


@pytest.mark.parametrize("allocator", ["malloc", "debug", "malloc_debug"])
def test_a_leak_is_found_under_each_of_pythons_allocators(stepleak, every_python, allocator):
    run = stepleak.preload(every_python, JOB, "none", 200, env={"PYTHONMALLOC": allocator})
    assert gating(run.check(status=1))[0] == (KEEPING_LINE, "step", pytest.approx(200 * 165, rel=0.15))


def test_a_leak_is_found_beside_subinterpreters(stepleak, every_python):
    if execute(every_python, "-c", "import _testcapi", status=None).returncode != 0:
        pytest.skip("this Python has no _testcapi")
    report = stepleak.preload(every_python, JOB, "subinterpreter", 200).check(status=1)
    assert (KEEPING_LINE, "step", pytest.approx(200 * 155, rel=0.15)) in gating(report)


@pytest.mark.parametrize("kept", [0, 200])
def test_pythons_own_mimalloc_never_passes(stepleak, python_for, kept):
    run = stepleak.preload(python_for("3.13"), JOB, "none", kept, env={"PYTHONMALLOC": "mimalloc"})
    assert "unset PYTHONMALLOC" in run.check(status=3)["gaps"][0]


def test_an_embedded_interpreters_end_is_not_the_programs(stepleak, compiled, python_for):
    names = "import sys, sysconfig; print(sys.base_prefix, sysconfig.get_config_var('INSTSONAME'))"
    home, name = execute(python_for("3.12"), "-c", names).stdout.split()
    library = next(Path(home).glob(f"lib/**/{Path(name).stem.partition('.so')[0]}.so*"), None)
    if library is None:
        pytest.skip("this Python has no shared library")
    program = compiled("shim/embedded_python.c", library, f"-Wl,-rpath,{library.parent}")
    run = stepleak.preload(program, env={"PYTHONHOME": home})
    assert run.job.stdout == "[1]\n[1]\n"
    assert [rate for _, _, rate in gating(run.check(status=1))] == [20_000]


@pytest.mark.parametrize("mistake", ["none", "double-free"])
@pytest.mark.parametrize("flags", ["", "-static-libasan", "-DOWN_OPTIONS"])
def test_a_program_under_address_sanitizer_runs_as_bare_and_is_inconclusive(
    stepleak, compiled, flags, mistake
):
    program = compiled("shim/sanitized.c", "-fsanitize=address", *flags.split())
    bare = execute(program, mistake, status=None)
    if bare.stdout != "worked\n":
        pytest.skip("AddressSanitizer does not run on this machine")
    for track in [stepleak.run] if flags == "-DOWN_OPTIONS" else [stepleak.run, stepleak.preload]:
        run = track(program, mistake, status=bare.returncode)
        assert (run.job.stdout, "attempting double-free" in run.job.stderr) == ("worked\n", mistake != "none")
        cause = "malloc does not reach" if "static" in flags else "under a sanitizer"
        assert any(cause in gap for gap in run.check(status=3)["gaps"])


@pytest.mark.parametrize("sanitizer", ["leak", "thread"])
def test_other_sanitizers_find_nothing_wrong_with_the_shim(stepleak, compiled, sanitizer):
    program = compiled("shim/sanitized.c", f"-fsanitize={sanitizer}")
    if execute(program, "none", status=None).returncode != 0:
        pytest.skip("this sanitizer does not run on this machine")
    stepleak.run(program, "none").check(status=3)


def test_a_python_job_that_preloads_address_sanitizer(stepleak):
    runtime = ctypes.util.find_library("asan") or pytest.skip("libasan is not installed")
    env = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    run = stepleak.run(sys.executable, JOB, "none", 0, env=env)
    assert any("under a sanitizer" in gap for gap in run.check(status=3)["gaps"])
