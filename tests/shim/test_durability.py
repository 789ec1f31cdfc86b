"""The evidence survives a kill, and trouble with the dump never stops the job or passes the gate."""

import random
import resource
import shutil
import sys
import time

import pytest

from support.product import Run, preload_variables
from support.programs import execute, started


def steps_in(run):
    return [snapshot.number for snapshot in run.processes()[0].at("explicit_step")]


def test_no_finished_step_is_lost_to_sigkill(stepleak, compiled):
    program = compiled("shim/loop.c")
    moments = random.Random(1)
    for kill in range(200):
        dump = stepleak.new_dump()
        # Every other job reaches its size cap again and again, so some kills land in a rewrite.
        env = preload_variables(dump) | {"STEPLEAK_MAX_SIZE": "64KiB" if kill % 2 else None}
        with started(program, "steps=1000000", "announce=1", env=env) as job:
            announced = job.stdout.readline()
            time.sleep(moments.uniform(0, 0.04))
            job.kill()
            announced += job.stdout.read()
        run = Run(job, dump)
        assert steps_in(run)[-1] >= int(announced.split()[-1])
        if kill % 10 < 2:
            assert not run.check(status=3)["processes"][0]["complete"]


def test_a_running_job_can_be_checked(stepleak, compiled):
    dump = stepleak.new_dump()
    job_line = (compiled("shim/loop.c"), "steps=1000000", "keep=100", "announce=1", "pause=1000")
    with started(*job_line, env=preload_variables(dump)) as job:
        while job.stdout.readline() != "60\n":
            pass
        assert Run(job, dump).check(status=1)["processes"][0]["steps"] >= 60


def test_at_the_size_cap_old_steps_thin_out_and_recording_goes_on(stepleak, compiled):
    job = (compiled("shim/loop.c"), "steps=20000", "keep=2", "every=7")
    run = stepleak.preload(*job, exact=True, env={"STEPLEAK_MAX_SIZE": "64KiB"})
    [process] = run.processes()
    steps = process.at("explicit_step")
    assert process.ended
    assert process.path.stat().st_size <= 64 << 10
    assert [step.number for step in steps[:20] + steps[-20:]] == [*range(1, 21), *range(19981, 20001)]
    assert max(later.number - step.number for step, later in zip(steps, steps[1:])) <= 64
    assert all(step.total("heap", lambda site: site.frames).blocks == step.number // 7 * 2 for step in steps)
    assert run.check("--max-growth", "8B/step", status=1)["processes"][0]["steps"] == 20000


def assert_one_line(job, cause):
    assert job.stdout.endswith("done\n")
    [line] = job.stderr.splitlines()
    assert line.startswith("stepleak: tracking stopped")
    assert cause in line


def test_a_file_size_limit(stepleak, compiled):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    run = stepleak.preload(compiled("shim/loop.c"), "steps=5000", preexec_fn=limit)
    assert_one_line(run.job, "ulimit -f")
    assert len(steps_in(run)) > 100
    run.check(status=3)


def test_a_deleted_folder(stepleak, compiled):
    dump = stepleak.new_dump()
    job_line = (compiled("shim/loop.c"), "steps=300", "announce=1", "pause=2000")
    with started(*job_line, env=preload_variables(dump)) as job:
        job.stdout.readline()
        shutil.rmtree(dump)
        job.stdout, job.stderr = job.communicate()
        assert_one_line(job, "is gone")
        job.stdout = job.stderr = None
    assert job.returncode == 0


def test_a_file_in_the_place_of_the_folder(stepleak, compiled):
    (stepleak.folder / "file").write_text("mine")
    run = stepleak.preload(compiled("shim/loop.c"), env={"STEPLEAK_DIR": stepleak.folder / "file/dump"})
    assert_one_line(run.job, "not a folder")
    assert (stepleak.folder / "file").read_text() == "mine"


@pytest.mark.parametrize(("options", "cause"), [("size=16k", "disk is full"), ("ro", "read-only")])
def test_a_full_or_read_only_disk(stepleak, compiled, shim, own_mounts, options, cause):
    script = (
        'mkdir disk && mount -t tmpfs -o "$1" none disk && LD_PRELOAD=$2 STEPLEAK_DIR=disk "$3" steps=5000'
        " && cp -r disk dump"
    )
    job = execute(
        *own_mounts, "sh", "-c", script, "sh", options, shim, compiled("shim/loop.c"), cwd=stepleak.folder
    )
    assert_one_line(job, cause)
    stepleak("check", "dump", status=3)


JOB_WITH_A_CHILD = """
import ctypes, subprocess, sys
subprocess.run([sys.executable, "-c", "sum(range(10**6))"])
for _ in range(30):
    ctypes.PyDLL(None).stepleak_step()
"""


@pytest.mark.parametrize(("files", "status"), [(1, 3), (5, 0)])
def test_a_child_that_cannot_create_its_file_is_missed(stepleak, shim, own_mounts, files, status):
    script = (
        'mkdir disk && mount -t tmpfs -o "nr_inodes=$1" none disk'
        ' && LD_PRELOAD=$2 STEPLEAK_DIR=disk "$3" -c "$4" && cp -r disk dump'
    )
    arguments = (files + 1, shim, sys.executable, JOB_WITH_A_CHILD)
    job = execute(*own_mounts, "sh", "-c", script, "sh", *arguments, cwd=stepleak.folder)
    run = Run(job, stepleak.folder / "dump")
    assert ["children may be missing" in gap for gap in run.check(status=status)["gaps"]] == [True] * bool(
        status
    )
    assert {file.suffix for file in run.dump.iterdir()} == {".stepleak"}


def test_tables_that_cannot_grow(stepleak, compiled):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (128 << 20, 128 << 20))

    run = stepleak.preload(compiled("shim/loop.c"), "steps=2800", "keep=300", exact=True, preexec_fn=limit)
    assert_one_line(run.job, "no memory is left")
    run.check("--max-growth", "1MiB/step", status=3)


# The child's file may grow by so much, and the parent ends it by a signal, as a pool or a loader would.
CHILD_AT_ITS_LIMIT = """
import ctypes, glob, os, resource, signal, sys
shim = ctypes.PyDLL(None)
ready, tell = os.pipe()
if (child := os.fork()) == 0:
    shim.stepleak_mark(b"started")
    [file] = glob.glob(f"{os.environ['STEPLEAK_DIR']}/*-{os.getpid()}-*")
    size, hard_limit = None, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    while size != (size := os.path.getsize(file)):  # A timed snapshot may come in between.
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + int(sys.argv[1]), hard_limit))
    for _ in range(3):
        shim.stepleak_mark(b"x" * 1000)
    os.write(tell, b".")
    signal.pause()
os.read(ready, 1)
for _ in range(30):
    shim.stepleak_step()
os.kill(child, signal.SIGKILL)
os.wait()
"""


@pytest.mark.parametrize(
    ("room", "gap"), [(0, "truncated"), (20, "damaged"), (900, "ulimit -f"), (10**7, None)]
)
def test_a_child_that_cannot_write_is_not_taken_for_one_that_its_parent_ended(stepleak, room, gap):
    run = stepleak.preload(sys.executable, "-c", CHILD_AT_ITS_LIMIT, room)
    assert [gap in line for line in run.check(status=3 if gap else 0)["gaps"]] == [True] * bool(gap)


@pytest.mark.parametrize("suffix", ["", ".new"], ids=["the file", "its thinned copy"])
def test_a_planted_link_is_never_followed(stepleak, suffix):
    script = """if True:
        import ctypes, glob, os, sys
        [file] = glob.glob(os.environ["STEPLEAK_DIR"] + "/*.stepleak")
        os.symlink(os.path.abspath("victim"), "link")
        os.replace("link", file + sys.argv[1])
        os.closerange(3, 2000)
        for _ in range(200):
            ctypes.PyDLL(None).stepleak_mark(b"x" * 1000)
    """
    (stepleak.folder / "victim").write_text("mine")
    run = stepleak.preload(sys.executable, "-c", script, suffix, env={"STEPLEAK_MAX_SIZE": "64KiB"})
    assert (stepleak.folder / "victim").read_text() == "mine"
    assert ("tracking stopped" in run.job.stderr) == (suffix == "")
