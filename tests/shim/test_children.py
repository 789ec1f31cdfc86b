"""The shim counts a process's children at the lines that started them, and records how they ended."""

import signal
import sys
import textwrap

import pytest

PRELUDE = """\
import ctypes, os, signal, subprocess, sys, time
libc = ctypes.CDLL(None)
mark, step = libc.stepleak_mark, libc.stepleak_step
"""
MB = 10**6


@pytest.fixture
def parent(stepleak, tmp_path):
    def run(body, *arguments):
        (tmp_path / "job.py").write_text(PRELUDE + textwrap.dedent(body))
        return stepleak.preload(sys.executable, "job.py", *arguments).processes()[0]

    return run


def by_function(snapshot):
    """The live children by the job's innermost function, which is None for the untraced site."""
    return {
        next((frame.function for frame in site.frames if frame.file.endswith("job.py")), None): live
        for site, live in snapshot.live.items()
        if site.domain == "child"
    }


def last_gauge(process, name):
    return process.usage[process.mark("full").sequence][name, None]


def test_each_child_is_counted_at_its_line_until_it_is_reaped(parent):
    process = parent("""
        def by_fork():
            return os.fork() or os._exit(3)
        def by_spawn():
            return os.posix_spawnp("sh", ["sh", "-c", "exit 4"], os.environ)
        def by_subprocess():
            return subprocess.Popen(["sleep", "60"])
        def by_popen():
            libc.popen.restype = ctypes.c_void_p
            return ctypes.c_void_p(libc.popen(b"exit 5", b"r"))
        unhooked = ctypes.PyDLL("libc.so.6").fork() or os._exit(6)
        forked, spawned, sleeper, stream = by_fork(), by_spawn(), by_subprocess(), by_popen()
        mark(b"full")
        os.waitpid(forked, 0), os.waitid(os.P_PID, spawned, os.WEXITED), os.wait4(unhooked, 0)
        sleeper.kill(), sleeper.wait(), libc.pclose(stream), os.system("exit 7")
        mark(b"empty")
    """)
    counts = {name: live.blocks for name, live in by_function(process.mark("full")).items()}
    assert counts == dict.fromkeys(["by_fork", "by_spawn", "by_subprocess", "by_popen", None], 1)
    assert last_gauge(process, "children") == 5
    assert by_function(process.mark("empty")) == {}
    ends = {child.wait_status: child.was_killed_by_parent for child in process.children.values()}
    assert ends == {status << 8: False for status in range(3, 8)} | {signal.SIGKILL: True}
    assert {pool.resource.name for pool in process.pools.values() if pool.name == "child"} == {"processes"}


def test_children_that_the_kernel_reaps_are_counted_no_longer(parent):
    process = parent("""
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.fork() or os._exit(0)
        libc.wait(None)
        mark(b"empty")
    """)
    assert by_function(process.mark("empty")) == {}
    assert [child.wait_status for child in process.children.values()] == [None]


def test_a_child_without_a_file_is_measured_with_its_descendants(parent, compiled):
    body = """
        def start(*command):
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            child.stdout.readline()
            return child
        children = start(sys.argv[1], "30", "wait"), start(sys.executable, "-uc", "print(); input()")
        time.sleep(0.1)
        mark(b"full")
        children[0].communicate(), children[1].communicate(b"\\n")
    """
    process = parent(body, compiled("shim/helper.c", "-static"))
    assert last_gauge(process, "unrecorded_bytes") == pytest.approx(30 * MB, rel=0.05)
    assert process.mark("full").total("child") == (last_gauge(process, "unrecorded_bytes"), 2)
    has_file = {child.program[:6]: child.has_file for child in process.children.values()}
    assert has_file == {"helper": False, "python": True}


@pytest.mark.parametrize(("steps", "at_once", "size"), [(8, 1, 20 * MB), (1, 8, 0)])
def test_children_are_weighed_only_when_they_pile_up(parent, steps, at_once, size):
    body = """
        ready, release = os.pipe(), os.pipe()
        def start():
            if os.fork() == 0:
                os.close(release[1])
                own = b"x" * 20_000_000
                os.write(ready[1], b"."), os.read(release[0], 1), os._exit(0)
            os.read(ready[0], 1)
        for _ in range(int(sys.argv[1])):
            for _ in range(int(sys.argv[2])):
                start()
            step()
        for _ in range(20):
            time.sleep(0.02), step()
        mark(b"full")
    """
    live = parent(body, steps, at_once).mark("full").total("child")
    assert (live.bytes, live.blocks) == (pytest.approx(8 * size, rel=0.25), 8)


def test_brief_children_get_a_bounded_number_of_records(parent, compiled):
    body = """
        for _ in range(2500):
            os.waitpid(os.posix_spawn(sys.argv[1], ["helper", "0"], {}), 0)
    """
    process = parent(body, compiled("shim/helper.c", "-static"))
    assert 1000 < len(process.payloads("child")) < 1250
