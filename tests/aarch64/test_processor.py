"""What only aarch64 has. On another machine, test_emulation.py runs these."""

import importlib.util
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from support import product
from support.attaching import attach, finish, running
from support.findings import held_by
from support.programs import ROOT, execute, started

pytestmark = pytest.mark.skipif(os.uname().machine != "aarch64", reason="it needs an aarch64 processor")

TENSOR_JOB = ROOT / "tests/aarch64/tensor_job.py"
MIB = 1 << 20


def needs_feature(name, bit):
    shown = execute("true", env={"LD_SHOW_AUXV": 1}).stdout
    if not int(shown.split("AT_HWCAP:")[1].split()[0], 16) >> bit & 1:
        pytest.skip(f"this processor has no {name}")


@pytest.fixture
def python_with(python_for):
    """An emulated machine has its packages in the tests' own Python."""
    return lambda package, name: sys.executable if importlib.util.find_spec(package) else python_for(name)


@pytest.mark.parametrize(
    "flags",
    [
        "-mbranch-protection=standard",
        "-mbranch-protection=pac-ret+b-key -fstack-protector-all",
        "-mbranch-protection=standard -fomit-frame-pointer",
        "-mbranch-protection=none -fno-pie -no-pie",
    ],
)
def test_frames_of_every_shape_are_unwound(stepleak, compiled, flags):
    needs_feature("pointer authentication", 30)
    program = compiled("aarch64/frames.c", "-O1", *flags.split())
    kept = {}
    for finding in stepleak.run(program).check(status=1)["findings"]:
        for site in finding["sites"]:
            own = [
                frame["function"] for frame in site["frames"] if frame.get("file", "").endswith("frames.c")
            ]
            kept[" ".join(own)] = site["bytes_per_unit"]
    outer = "dispatch varying_frame aligned_frame compare work"
    half = pytest.approx(10_000, rel=0.1)
    assert kept == {f"keep small_frame {outer}": half, f"keep large_frame {outer}": half}


def test_a_leak_in_pytorchs_mimalloc_has_its_line_and_holder_and_counts_once(stepleak, python_with):
    run = stepleak.run(python_with("torch", "torch-2.10"), TENSOR_JOB, "leaking", timeout=1800)
    report = run.check(status=1)
    finding = held_by(report, "__main__.outputs")
    assert [one for one in report["findings"] if one["gating"]] == [finding]
    assert (finding["domains"][0], finding["bytes_per_unit"]) == ("cpu_tensor", pytest.approx(MIB, rel=0.02))
    frame = next(frame for frame in finding["sites"][0]["frames"] if frame.get("user"))
    assert TENSOR_JOB.read_text().splitlines()[frame["line"] - 1].endswith("# kept")
    steps = run.processes()[0].at("update")
    assert steps[-1].total("mmap").bytes - steps[4].total("mmap").bytes < MIB


def test_a_healthy_job_on_pytorchs_mimalloc_passes(stepleak, python_with):
    run = stepleak.run(python_with("torch", "torch-2.10"), TENSOR_JOB, "healthy", timeout=1800)
    assert run.check(status=0)["gaps"] == []
    assert run.processes()[0].at("update")[-1].total("cpu_tensor").bytes > 12 * MIB


def test_arrows_pool_returns_its_status_through_the_hooks(stepleak, python_with):
    job = """if 1:
        import ctypes, pyarrow
        buffers = []
        for _ in range(40):
            buffers.append(pyarrow.allocate_buffer(64, resizable=True))
            buffers[-1].resize(100_000)
            ctypes.PyDLL(None).stepleak_step()
        try:
            pyarrow.allocate_buffer(1 << 60)
        except MemoryError:
            print("refused")"""
    run = stepleak.run(python_with("pyarrow", "clusters"), "-c", job)
    finding = held_by(run.check(status=1), "__main__.buffers")
    assert (finding["domains"][0], finding["bytes_per_unit"]) == ("arrow", pytest.approx(100_000, rel=0.02))
    assert run.job.stdout == "refused\n"


def kill_attach_within_the_stub(stepleak, job):
    with started(product.EXECUTABLE, "attach", job.pid, "-o", stepleak.new_dump()) as process:
        while "libstepleak" not in Path(f"/proc/{job.pid}/maps").read_text():
            assert process.poll() is None


@pytest.mark.parametrize("is_killed", [False, True])
def test_attaching_keeps_the_general_and_the_scalable_registers(stepleak, compiled, is_killed):
    needs_feature("SVE", 22)
    flags = ("-O1", "-march=armv8.2-a+sve", "-mbranch-protection=standard")
    with running(compiled("aarch64/registers.c", *flags)) as job:
        if is_killed:
            kill_attach_within_the_stub(stepleak, job)
        (process,) = attach(stepleak, job.pid, "-q", seconds=0.01).processes()
        job.send_signal(signal.SIGUSR1)
        assert process.ended and finish(job) == "kept\n"


@pytest.mark.parametrize("is_killed", [False, True])
def test_attaching_neither_shortens_nor_restarts_a_sleep(stepleak, is_killed):
    program = "print(flush=True); print(ctypes.CDLL(None).usleep(20_000_000))"
    with running(sys.executable, "-c", f"import ctypes; {program}") as job:
        start = time.monotonic()
        time.sleep(5)
        if is_killed:
            kill_attach_within_the_stub(stepleak, job)
        else:
            attach(stepleak, job.pid, "-q", seconds=0.01)
        assert job.stdout.readline() == "0\n" and 19 < time.monotonic() - start < 24
