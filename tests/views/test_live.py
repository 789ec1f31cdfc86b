"""`watch` and `snapshot`, on jobs that run until their input is closed."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest

from support import product, samples
from support.programs import started


@contextlib.contextmanager
def running(dump, *command):
    with started(*command, env=product.preload_variables(dump)) as job:
        assert job.stdout.readline() == "ready\n"
        yield job


@pytest.fixture
def dump(tmp_path):
    return tmp_path / "dump"


@pytest.fixture
def python_job(dump):
    with running(dump, sys.executable, Path(__file__).with_name("live_job.py")) as job:
        yield job


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_watch_prints_plain_lines_until_the_job_ends(python_job, dump, ending):
    with started(product.EXECUTABLE, "watch", dump, "--interval", "0.1s") as watch:
        lines = [watch.stdout.readline() for _ in range(2)]
        assert watch.poll() is None
        python_job.stdin.close() if ending == "exit" else python_job.kill()
        rest, _ = watch.communicate(timeout=120)
    assert all(line.startswith("step ") and "heap " in line and "live_job.py:10" in line for line in lines)
    assert watch.returncode == 0 and "The job has ended.\nLEAK" in rest and "\x1b" not in rest


def test_watch_draws_domains_growers_and_steps_left_on_a_terminal(stepleak, dump):
    samples.training(name=samples.HOSTILE).end().save(dump)
    screen = stepleak.on_terminal("watch", dump, env={"NO_COLOR": "1"})
    assert screen.startswith("\x1b[H") and "\x1b[31m" not in screen
    assert "CPU tensors        11.0 MB" in screen and "50.0 kB per step  train.py:7" in screen
    assert "full in about 1,900" in screen


def test_the_growth_of_workers_is_shown_as_theirs(stepleak, dump):
    for process in samples.with_leaking_workers():
        process.save(dump)
    line = stepleak("watch", dump, "--once").stdout.splitlines()[0]
    assert "| heap 4.1 kB | 2 DataLoader workers: heap 200 MB |" in line
    screen = stepleak.on_terminal("watch", dump, "--once", env={"NO_COLOR": "1"})
    assert "200 MB" in screen and "train.py:9 in train (2 DataLoader workers)" in screen
    for text in (
        line,
        *(stepleak("report", dump, "-f", name).stdout for name in ("markdown", "junit", "sarif")),
    ):
        assert "2.0 MB per step of heap memory (2 DataLoader workers of rank 0)" in text
    assert "--all adds 1 main process, 1 DataLoader worker." in stepleak("peak", dump).stdout
    assert "--all" not in stepleak("peak", dump, "--all").stdout


@pytest.mark.parametrize("steps", [19, 20])
def test_growers_are_provisional_until_the_run_allows_a_verdict(stepleak, dump, steps):
    samples.training(steps).save(dump)
    for text in (stepleak("watch", dump, "--once").stdout, stepleak.on_terminal("watch", dump, "--once")):
        assert "train.py:7" in text and ("(provisional)" in text) == (steps < 20)


def test_a_recording_without_an_end_says_whether_the_job_runs(python_job, dump):
    (gap,) = product.Run(None, dump).report()["gaps"]
    assert "still running" in gap and "killed" not in gap
    python_job.kill()
    python_job.wait()
    for file in dump.iterdir():
        os.utime(file, (0, 0))
    (gap,) = product.Run(None, dump).report()["gaps"]
    assert "killed" in gap and "running" not in gap


def test_snapshot_gets_a_fresh_graph_and_the_job_goes_on(stepleak, python_job, dump):
    for _ in range(2):
        report = json.loads(stepleak("snapshot", dump, "--format", "json", "--timeout", "2min").stdout)
        assert "history" in " ".join(report["findings"][0]["holder"]["path"])
        assert "still running" in report["gaps"][0] and "killed" not in report["gaps"][0]
    python_job.stdin.close()
    assert python_job.wait() == 0
    assert "no job is running" in stepleak("snapshot", dump, status=2).stderr


def test_snapshot_says_when_the_job_does_not_answer(stepleak, compiled, dump, tmp_path):
    with running(dump, compiled("views/looper.c"), "wait"):
        result = stepleak("snapshot", dump, "--timeout", "0.3s", status=3)
        assert "no answer from 1 of 1 process" in result.stderr and "keep_a_block" in result.stdout

        (dump / "snapshot-request").unlink()
        (dump / "snapshot-request").symlink_to(tmp_path / "elsewhere")
        assert "cannot ask the job" in stepleak("snapshot", dump, status=2).stderr
        assert not (tmp_path / "elsewhere").exists()
