"""Getting into a process and out again: the job is not harmed, or is left untouched with the reason."""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from support import product
from support.attaching import (
    FOLDER,
    attach,
    attached,
    finish,
    has_open_dump,
    running,
    steps_in,
    steps_of,
    wait_until,
)
from support.programs import ROOT, execute, started

PACKAGE = {"PYTHONPATH": ROOT / "python"}
NOBODY = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be someone else")


@pytest.fixture(scope="module")
def waiting(compiled):
    return compiled("attach/waiting.c", "-O3", "-march=native")


@pytest.fixture(scope="module")
def loop(compiled):
    return compiled("attach/loop.c", "-O0")


@pytest.fixture
def public_folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def refusal(stepleak, job, *prefix):
    maps = Path(f"/proc/{job.pid}/maps").read_text()
    result = execute(
        *prefix, product.EXECUTABLE, "attach", job.pid, "-o", "refused", cwd=stepleak.folder, status=2
    )
    assert Path(f"/proc/{job.pid}/maps").read_text().count("libstepleak") == maps.count("libstepleak")
    assert not (stepleak.folder / "refused").exists()
    return result.stderr


@pytest.mark.parametrize(
    ("call", "result"), [("read", 0), ("poll", 1), ("select", 1), ("epoll", 1), ("join", 0)]
)
def test_an_interrupted_call_restarts(stepleak, waiting, call, result):
    with running(waiting, call) as job:
        for _ in range(2):
            (process,) = attach(stepleak, job.pid, "-q", seconds=0.01).processes()
            assert process.ended
        assert finish(job) == f"{result}\n"


def test_a_sleep_takes_as_long_as_it_would_have(stepleak, waiting):
    with running(waiting, "sleep") as job:
        start = time.monotonic()
        attach(stepleak, job.pid, "-q", seconds=0.01)
        assert finish(job) == "0\n" and time.monotonic() - start > 1.5


def test_a_computing_thread_keeps_its_registers_and_errno(stepleak, waiting):
    with running(waiting, "spin") as job:
        for _ in range(3):
            attach(stepleak, job.pid, "-q", seconds=0.01)
        job.send_signal(signal.SIGUSR1)
        assert finish(job) == "0\n"


def test_a_signal_that_comes_during_the_takeover_still_ends_the_wait(stepleak, waiting):
    with (
        running(waiting, "pause") as job,
        started(product.EXECUTABLE, "attach", job.pid, "-o", stepleak.new_dump()),
    ):
        deadline = time.monotonic() + 60
        while "libstepleak" not in Path(f"/proc/{job.pid}/maps").read_text():
            assert time.monotonic() < deadline
        job.send_signal(signal.SIGUSR1)
        assert finish(job) == "-1 EINTR\n"


@pytest.mark.parametrize(("call", "result"), [("poll", 1), ("spin", 0)])
def test_the_job_survives_at_whatever_moment_attach_is_killed(stepleak, waiting, call, result):
    for seed in range(4):
        with running(waiting, call) as job:
            with started(product.EXECUTABLE, "attach", job.pid, "-o", stepleak.new_dump()) as process:
                while "libstepleak" not in Path(f"/proc/{job.pid}/maps").read_text():
                    assert process.poll() is None
                time.sleep(random.Random(seed).random() * 0.001 * seed)
                process.kill()
            attach(stepleak, job.pid, "-q", seconds=0.01)
            if call == "spin":
                job.send_signal(signal.SIGUSR1)
            assert finish(job) == f"{result}\n"


def test_the_job_lets_go_by_itself_if_attach_is_killed(stepleak):
    with running(sys.executable, FOLDER / "job.py", "leaking", env=PACKAGE) as job:
        with attached(stepleak, job.pid) as run:
            wait_until(lambda: steps_in(run) >= 80)
            run.job.kill()
            run.job.wait()
        wait_until(lambda: not has_open_dump(job.pid))
        assert not run.check(status=1)["gaps"]
        assert [path.suffix for path in run.dump.iterdir()] == [".stepleak"]
        assert finish(job) == "done\n"


def test_letting_go_restores_the_imports_and_pythons_allocators(stepleak):
    program = """if 1:
        import ctypes, sys
        def state():
            allocators = [(ctypes.c_void_p * 5)() for _ in range(3)]
            for domain, allocator in enumerate(allocators):
                ctypes.pythonapi.PyMem_GetAllocator(domain, allocator)
            maps = [line.split() for line in open("/proc/self/maps")]
            shim = [int(end, 16) for row in maps if "libstepleak.so" in row[-1] for end in row[0].split("-")]
            pointers = 0
            for row in maps:
                if row[1] in ("r--p", "rw-p") and ("/libc.so" in row[-1] or "_ctypes" in row[-1]):
                    start, end = (int(end, 16) for end in row[0].split("-"))
                    words = (ctypes.c_uint64 * ((end - start) // 8)).from_address(start)
                    pointers += sum(min(shim) <= word < max(shim) for word in words) if shim else 0
            return hash(tuple(tuple(allocator) for allocator in allocators)), pointers
        print("under way", flush=True)
        for line in sys.stdin:
            print(*state(), flush=True)"""

    def state():
        job.stdin.write("\n")
        job.stdin.flush()
        allocators, pointers = job.stdout.readline().split()
        return allocators, int(pointers)

    with running(sys.executable, "-c", program) as job:
        before = state()
        with attached(stepleak, job.pid):
            during = state()
        after = state()
    assert during[0] != before[0] == after[0]
    assert after[1] <= during[1] - 4


def test_it_ends_with_the_job(stepleak, loop):
    with running(loop, "free") as job, attached(stepleak, job.pid) as run:
        wait_until(lambda: steps_in(run) >= 80)
        finish(job)
        assert run.job.wait(60) == 0 and "CLEAN" in run.job.stdout.read()


def test_a_program_that_calls_exec_is_attached_to_again(stepleak, loop):
    with running("sh", "-c", f"echo; read line; exec {loop} keep") as job, attached(stepleak, job.pid) as run:
        job.stdin.write("\n")
        job.stdin.flush()
        wait_until(lambda: steps_in(run) >= 80)
    run.check(status=1)


def test_it_reaches_into_a_containers_mounts_and_pids(stepleak, loop, own_mounts):
    """The container has neither the dump nor stepleak's library."""
    hide = (
        f"mount -t tmpfs none {product.SHIM.parent} && mount -t tmpfs none {stepleak.folder} && {loop} keep"
    )
    with running(*own_mounts, "--pid", "--fork", "sh", "-c", hide, env={"TMPDIR": loop.parent}) as job:
        with attached(stepleak, job.pid) as run:
            wait_until(lambda: steps_in(run) >= 80)
            stepleak("snapshot", run.dump)
        finish(job)
    assert "new_block" in run.job.output and not run.check(status=1)["gaps"]
    assert max(run.processes(), key=lambda process: len(steps_of(process))).pid < 10
    assert not [*loop.parent.glob("stepleak-*")]


@as_root
def test_root_attaches_to_the_job_of_another_user(stepleak, loop, public_folder):
    with running(shutil.copy(loop, public_folder), "keep", **NOBODY) as job:
        run = attach(stepleak, job.pid, seconds=1)
        finish(job)
    run.check(status=1)
    assert {path.stat().st_uid for path in run.dump.iterdir()} == {0}


@as_root
def test_without_the_right_to_trace_it_says_what_is_missing(stepleak, loop, public_folder):
    with running(shutil.copy(loop, public_folder), **NOBODY) as job:
        assert "--cap-add SYS_PTRACE" in refusal(stepleak, job, "setpriv", "--bounding-set=-sys_ptrace")
    with running(loop) as job:
        as_nobody = ("setpriv", "--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override")
        assert "another user, number 0; run this with sudo" in refusal(stepleak, job, *as_nobody)


def test_a_static_program_is_refused_and_its_children_are_not(stepleak, compiled, loop):
    with running(compiled("attach/waiting.c", "-static"), "read") as job:
        assert "statically linked" in refusal(stepleak, job)
        assert finish(job) == "0\n"
    with running(compiled("attach/launcher.c", "-static"), loop, "keep") as job:
        run = attach(stepleak, job.pid, seconds=1)
    assert "statically linked" in run.job.stderr
    run.check(status=1)


def test_it_gives_up_where_no_safe_point_comes(stepleak, waiting):
    with running(waiting, "callback") as job:
        assert "none of its threads was seen outside" in refusal(stepleak, job)
        assert finish(job) == "0\n"


def test_a_job_that_is_tracked_or_stopped_is_refused(stepleak, loop):
    with running(loop, env=product.preload_variables(stepleak.new_dump())) as job:
        assert "it was started with stepleak" in refusal(stepleak, job)
    with running(loop) as job:
        with attached(stepleak, job.pid):
            assert "another `stepleak attach`" in refusal(stepleak, job)
        job.send_signal(signal.SIGSTOP)
        os.waitpid(job.pid, os.WUNTRACED)
        assert "kill -CONT" in refusal(stepleak, job)


@pytest.mark.parametrize(
    ("pid", "words"),
    [("train.py", "no process id"), ("0", "no process id"), ("4194305", "no process 4194305")],
)
def test_a_wrong_pid_is_named(stepleak, pid, words):
    assert words in stepleak("attach", pid, status=2).stderr
