"""An allocator that reports its blocks gets a domain, and its memory is counted once."""

import sys

import pytest

from support.cuda import MIB
from support.programs import ROOT, execute

SOURCES = ["mapping", "heap", "malloc"]
PACKAGE = {"PYTHONPATH": ROOT / "python"}


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("frameworks/pool.c")


@pytest.mark.parametrize("source", SOURCES)
def test_kept_blocks_are_one_finding_at_their_own_rate(stepleak, program, source):
    report = stepleak.run(program, source, "keep").check(status=1)
    (finding,) = report["findings"]
    assert finding["domains"] == ["frames"]
    assert finding["bytes_per_unit"] == pytest.approx(200_000, rel=0.01)
    assert "take" in [frame["function"] for frame in finding["sites"][0]["frames"]]
    host = next(account for account in report["accounts"] if account["resource"] == "host_memory")
    assert host["rates"]["live"] == pytest.approx(200_000, rel=0.05)
    assert abs(host["rates"]["unexplained"]) < 20_000


@pytest.mark.parametrize("source", SOURCES)
def test_blocks_that_are_given_back_pass(stepleak, program, source):
    assert stepleak.run(program, source, "return").check(status=0)["findings"] == []


def test_the_calls_do_nothing_without_the_shim(program):
    assert execute(program, "heap", "keep").stderr == ""


def test_a_leak_inside_an_arena_that_is_resident_from_the_start_has_its_line(stepleak):
    script = """if True:
        import ctypes, pickle, stepleak
        arena = bytearray(b"x" * 20_000_000)
        start = ctypes.addressof(ctypes.c_char.from_buffer(arena))
        pool = pickle.loads(pickle.dumps(stepleak.Pool("slots")))
        for step in range(60):
            pool.allocated(start + step * 100_000, 100_000)
            stepleak.step()
    """
    run = stepleak.run(sys.executable, "-c", script, env=PACKAGE)
    finding = run.check(status=1)["findings"][0]
    assert (finding["domains"], finding["bytes_per_unit"]) == (["slots"], pytest.approx(100_000))
    assert [frame["line"] for frame in finding["sites"][0]["frames"] if frame.get("file") == "<string>"] == [
        7
    ]


@pytest.mark.parametrize("name", ["heap", "<b>", "", "a" * 33])
def test_a_name_that_is_refused_never_passes_the_gate(stepleak, name):
    script = """if True:
        import ctypes, sys
        shim = ctypes.CDLL(None)
        pool = shim.stepleak_pool(sys.argv[1].encode())
        for step in range(60):
            for number in (pool, 1, -1, 300):
                shim.stepleak_allocated(number, ctypes.c_void_p(4096 * (step + 1)), ctypes.c_size_t(1 << 20))
            shim.stepleak_step()
    """
    report = stepleak.run(sys.executable, "-c", script, name).check(status=3)
    assert "stepleak_pool() refused its name" in report["gaps"][0]
    assert report["findings"] == []


def test_python_says_at_once_what_a_name_may_be():
    result = execute(sys.executable, "-c", "import stepleak; stepleak.Pool('My pool')", env=PACKAGE, status=1)
    assert "'My pool' cannot name a pool: use 1 to 32 of a-z" in result.stderr


def test_blocks_inside_a_devices_allocation_are_on_that_device(stepleak, fake_gpu):
    report = stepleak.run(*fake_gpu.job("reporting_pool"), env=fake_gpu.env).check(status=1)
    finding = report["findings"][0]
    assert (finding["resource"], finding["domains"]) == ("device_memory", ["arrays"])
    assert (finding["sites"][0]["device"], finding["bytes_per_unit"]) == (1, pytest.approx(MIB))
    parts = next(account["parts"] for account in report["accounts"] if account.get("device") == 1)
    assert parts["live"] + parts["free"] == 256 * MIB
    assert 50 * MIB < parts["live"] <= 60 * MIB


@pytest.fixture(scope="module")
def stand_in(compiled, fake_gpu):
    libraries = {
        "jax": compiled.library("cuda/fake_xla.c", fake_gpu.driver, name="xla_cuda_plugin.so"),
        "cupy": compiled.library("cuda/fake_cupy.c"),
    }
    return lambda name, mode: (
        sys.executable,
        ROOT / "tests/cuda/fake_pool_jobs.py",
        name,
        libraries[name],
        mode,
    )


@pytest.mark.parametrize("name", ["jax", "cupy"])
def test_a_frameworks_arrays_are_counted_inside_its_pool(stepleak, fake_gpu, stand_in, name):
    run = stepleak.run(*stand_in(name, "keep"), env=fake_gpu.env)
    report = run.check(status=1)
    (finding,) = [finding for finding in report["findings"] if finding["gating"]]
    assert (finding["domains"][0], finding["sites"][0]["device"]) == (name, 1)
    assert finding["bytes_per_unit"] == pytest.approx(MIB, rel=0.01)
    assert finding["holder"]["name"] == "kept"
    last = run.processes()[0].at("explicit_step")[-1]
    assert last.total(name).bytes == (61 * (MIB + 1024) if name == "jax" else 60 * MIB)
    assert last.total("cuda").bytes == 0
    parts = next(account["parts"] for account in report["accounts"] if account.get("device") == 1)
    assert parts["live"] + parts["free"] == 512 * MIB
    assert stepleak.run(*stand_in(name, "drop"), env=fake_gpu.env).check(status=0)["gaps"] == []


def test_a_pool_that_cannot_be_followed_never_passes(stepleak, fake_gpu, stand_in):
    report = stepleak.run(*stand_in("cupy", "reordered"), env=fake_gpu.env).check(status=3)
    assert "CuPy's pool could not be followed" in report["gaps"][0]


def test_an_arena_that_doubles_and_reports_nothing_fails_by_what_is_touched(stepleak):
    script = """if True:
        import ctypes
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        size, free = 1 << 19, 0
        for step in range(60):
            if free < 420_000:
                free = size = 2 * size
                place = libc.malloc(size)
            ctypes.memset(place + size - free, 1, 420_000)
            free -= 420_000
            libc.stepleak_step()
    """
    finding = stepleak.run(sys.executable, "-c", script).check(status=1)["findings"][0]
    assert finding["bytes_per_unit"] == pytest.approx(420_000, rel=0.25)
