"""Attaching and letting go at random moments, again and again, changes no result."""

import random
import sys
import time

import pytest

from support import hazards
from support.attaching import FOLDER, finish, running
from support.product import EXECUTABLE
from support.programs import execute, started

# An attaching must have time to get in.
LEAST_SECONDS = 0.15


def cycle(stepleak, job, dice):
    """One in five ends with SIGKILL. True if a process was recorded."""
    time.sleep(dice.random() * 0.03)
    dump = stepleak.new_dump()
    command = ("attach", job.pid, "-o", dump, "-q", "--duration", f"{dice.random() * 0.3 + 0.001:.3f}s")
    with started(EXECUTABLE, *command, *dice.choice([(), (), ("--exact",)])) as process:
        if dice.random() < 0.2:
            time.sleep(dice.random() * 0.2)
            process.kill()
        errors = process.communicate(timeout=120)[1]
    assert process.returncode in (0, 2, -9), errors
    return dump.exists() and any(dump.glob("*.stepleak"))


@pytest.mark.parametrize("cycles", [8, pytest.param(150, marks=pytest.mark.slow)])
def test_a_job_with_loader_workers_keeps_its_losses(stepleak, python_for, cycles):
    command, dice = (python_for("torch-2.10"), FOLDER / "loader_job.py"), random.Random(cycles)
    with running(*command) as job:
        while cycles > 0 and job.poll() is None:
            cycles -= cycle(stepleak, job, dice)
        losses = finish(job).split()
    assert execute(*command, len(losses) + 1).stdout.split()[1:] == losses


def long_programs(root, folder):
    for name in hazards.names("*.c", "*.cpp", "*.py"):
        source = root / "programs" / name
        if hazards.directive(source, "stops", root):
            continue
        flags = hazards.directive(source, "flags", root)
        command = (
            [sys.executable, *flags, source] if source.suffix == ".py" else [hazards.build(source, root)]
        )
        start = time.monotonic()
        bare = execute(*command, env=hazards.variables(source, root), status=None, cwd=folder)
        if time.monotonic() - start > LEAST_SECONDS and bare.returncode != hazards.CANNOT_RUN:
            yield source, command, bare


@pytest.mark.slow
def test_the_hazards_behave_as_they_do_alone(stepleak):
    root, dice = hazards.built_copy(stepleak.folder), random.Random(0)
    programs = [*long_programs(root, stepleak.folder)]
    cycles = {source.name: 0 for source, *_ in programs}
    changed = []
    while sum(cycles.values()) < 350 and not changed:
        for source, command, bare in programs:
            with started(*command, env=hazards.variables(source, root), cwd=stepleak.folder) as job:
                job.stdin.close()
                deadline = time.monotonic() + 120
                while job.poll() is None and time.monotonic() < deadline:
                    cycles[source.name] += cycle(stepleak, job, dice)
                if job.poll() is None or (job.returncode, job.stdout.read()) != (
                    bare.returncode,
                    bare.stdout,
                ):
                    changed.append((source.name, job.returncode, job.returncode is None or job.stderr.read()))
    print(cycles)
    assert changed == []
