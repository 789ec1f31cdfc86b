"""A signal that ends a worker in the middle of its writing fails no job, and excuses no other loss."""

import signal
import sys

import pytest

from support.dumpwriter import framed
from support.product import EXECUTABLE
from support.programs import execute
from support.scenes import check, flat, gating, job, leak

PAGE = 4096


def parent(**child):
    death = {"end_ms": 1050, "wait_status": signal.SIGTERM, "was_killed_by_parent": True} | child
    return job({7: flat}, 300).child(101, 0, **death).end()


def worker(curve):
    return job({9: curve}, 100, "batch", pid=101, parent_pid=100, origin="fork", role="worker")


def cut(writer, extra=0):
    """Ends the file at a page's end, in a record whose rest looks like a record with a wrong checksum."""
    decoy = bytearray(framed("end", b"\x05"))
    decoy[6] ^= 1
    whole = len(writer.data)
    writer.data += framed("graph", bytes(decoy) * PAGE)
    del writer.data[(whole // PAGE + 2) * PAGE + extra :]
    return writer


def test_the_empty_file_of_a_child_killed_at_its_start_is_no_gap(stepleak, tmp_path):
    parent(end_ms=3, has_file=False).save(tmp_path / "dump")
    (tmp_path / "dump/node-101-77.stepleak").touch()
    assert check(tmp_path / "dump", status=0)["gaps"] == []
    stepleak("pack", "dump", "-o", "dump.steppack")
    stepleak("check", "dump.steppack", status=0)


@pytest.mark.parametrize(
    ("name", "child"),
    [
        pytest.param("node-102-77", {}, id="another pid"),
        pytest.param("other-node-101-77", {}, id="another host"),
        pytest.param("node-101-77", {"wait_status": 0}, id="it exited"),
        pytest.param("node-101-77", {"wait_status": None}, id="its end is unknown"),
        pytest.param("node-101-77", {"end_ms": 1100}, id="it lived long"),
    ],
)
def test_any_other_empty_file_is_a_gap(tmp_path, name, child):
    parent(**{"end_ms": 3, "has_file": False} | child).save(tmp_path)
    (tmp_path / f"{name}.stepleak").touch()
    assert any("is empty" in gap for gap in check(tmp_path, status=3)["gaps"])


def test_a_write_cut_by_the_signal_is_no_damage(tmp_path):
    parent().save(tmp_path)
    report = check(cut(worker(flat)).save(tmp_path), status=0)
    assert [process["complete"] for process in report["processes"]] == [True, True]
    assert (report["gaps"], report["warnings"]) == ([], [])


def test_a_signal_to_the_whole_group_may_cut_a_write(tmp_path):
    launcher = job({}, 20, "time", 10**8, pid=50, command=["/usr/bin/timeout"])
    launcher.child(100, 0, 1050, signal.SIGTERM).end(124).save(tmp_path)
    job({7: flat}, parent_pid=50).save(tmp_path)
    assert check(cut(worker(flat)).save(tmp_path), status=0)["gaps"] == []


def test_a_leak_before_a_cut_write_shows(tmp_path):
    parent().save(tmp_path)
    report = check(cut(worker(leak(10**6))).save(tmp_path), status=1)
    assert [line for line, _, _ in gating(report)] == [9]


@pytest.mark.parametrize(
    ("extra", "child"),
    [
        pytest.param(1, {}, id="marked as a failed write"),
        pytest.param(0, {"end_ms": 1200}, id="it lived on"),
        pytest.param(0, {"wait_status": 0}, id="it exited"),
    ],
)
def test_any_other_cut_is_a_gap(tmp_path, extra, child):
    parent(**child).save(tmp_path)
    report = check(cut(worker(flat), extra).save(tmp_path), status=3)
    assert "is truncated" in report["gaps"][0]


def test_a_job_that_kills_many_workers_as_they_start_is_clean(stepleak):
    program = """if True:
        import ctypes, os, random, time
        shim = ctypes.CDLL(None)
        random.seed(0)
        for step in range(200):
            for _ in range(6):
                if not (pid := os.fork()):
                    while True:
                        shim.stepleak_mark(b"busy")
                time.sleep(random.random() / 500)
                os.kill(pid, 9)
                os.waitpid(pid, 0)
            shim.stepleak_step()
    """
    run = stepleak.run(sys.executable, "-c", program, flags=["--check"])
    assert run.check(status=0)["gaps"] == []
    assert len(run.processes()[0].children) == 1200


def test_a_brief_worker_whose_first_write_found_the_disk_full_is_a_gap(stepleak, tmp_path, own_mounts):
    program = """if True:
        import contextlib, ctypes, os, time
        shim = ctypes.CDLL(None)
        shim.stepleak_step()
        with open("disk/filler", "wb", 0) as filler, contextlib.suppress(OSError):
            while True:
                filler.write(bytes(4096))
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            shim.stepleak_step()
            os.write(writer, b"1")
            time.sleep(60)
        os.read(reader, 1)
        os.remove("disk/filler")
        os.kill(pid, 15)
        os.waitpid(pid, 0)
        for _ in range(30):
            shim.stepleak_step()
    """
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=4m none disk && "$0" run -o disk/dump -- "$@"; "$0" check disk/dump'
    command = (*own_mounts, "sh", "-c", script, EXECUTABLE, sys.executable, "-c", program)
    assert "its first write failed" in " ".join(execute(*command, cwd=tmp_path, status=3).stdout.split())
