"""Starts jobs without stepleak, and attaches to them."""

import contextlib
import os
import signal
import time
from pathlib import Path

from support.product import EXECUTABLE, Run
from support.programs import ROOT, started

FOLDER = ROOT / "tests/attach"


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


@contextlib.contextmanager
def running(*command, **options):
    """A job that prints a line once it is under way, and ends when its input does."""
    with started(*command, **options) as job:
        assert job.stdout.readline(), job.stderr.read()
        yield job


def finish(job):
    """The rest of its output. It must succeed, with nothing on standard error."""
    output, errors = job.communicate(timeout=120)
    assert (job.returncode, errors) == (0, ""), f"{job.returncode}\n{output}\n{errors}"
    return output


def attach(stepleak, pid, *flags, seconds=2, **options):
    dump = stepleak.new_dump()
    return Run(stepleak("attach", pid, "-o", dump, "--duration", f"{seconds}s", *flags, **options), dump)


@contextlib.contextmanager
def attached(stepleak, pid, *flags, prefix=()):
    """Gives the attaching process and its dump once that records. Ctrl-C follows the block."""
    dump = stepleak.new_dump()
    with started(*prefix, EXECUTABLE, "attach", pid, "-o", dump, *flags, cwd=stepleak.folder) as process:
        while "recording" not in (line := process.stderr.readline()):
            assert line and process.poll() is None, line + process.stderr.read()
        yield Run(process, dump)
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
            process.output, errors = process.communicate(timeout=120)
            assert process.returncode == 0, errors


def attach_in_mid_run(stepleak, *command, env=None):
    """For a job whose loop goes through attach/paced.py. The result has the job's output too."""
    folder = stepleak.folder
    with started(*command, env={"PYTHONPATH": FOLDER} | (env or {}), cwd=folder) as job:
        wait_until(lambda: (folder / "under-way").exists() or job.poll() is not None, 300)
        assert job.poll() is None, job.stderr.read()
        (folder / "attached").touch()
        with attached(stepleak, job.pid) as run:
            wait_until((folder / "far-enough").exists)
        (folder / "attached").unlink()
        run.job_output, errors = job.communicate(timeout=120)
        assert job.returncode == 0, errors
    return run


def steps_of(process):
    return process.at("explicit_step") or process.at("update")


def steps_in(run):
    """Of the process that has the most so far."""
    return max((len(steps_of(process)) for process in run.processes()), default=0)


def has_open_dump(pid):
    links = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            links.append(os.readlink(link))
    return any(".stepleak" in link for link in links)
