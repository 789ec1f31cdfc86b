"""The agent describes each process, and the job cannot tell that it is there."""

import json
from pathlib import Path

import pytest

from support.programs import execute

JOBS = Path(__file__).parent / "agent"


@pytest.fixture(scope="module")
def family(module_stepleak, python_for):
    run = module_stepleak.preload(python_for("torch-2.14"), JOBS / "processes_job.py")
    by_pid = {process.pid: process for process in run.processes()}
    return {name: [by_pid[pid] for pid in pids] for name, pids in json.loads(run.job.stdout).items()}


@pytest.mark.parametrize(
    ("kind", "batches"), [("fork", 3), ("spawn", 3), ("forkserver", 3), ("persistent", 6), ("stream", 4)]
)
def test_workers_record_batches_and_nothing_else(family, kind, batches):
    (worker,) = family[kind]
    assert worker.properties["role"] == "worker"
    assert (len(worker.at("batch")), len(worker.at("exit"))) == (batches, 1)
    assert not (worker.at("forward") or worker.at("construction") or worker.trials or worker.problems)


def test_main_process_is_described(family):
    (main,) = family["main"]
    assert main.properties["torch"].startswith("2.14.")
    assert main.properties.get("role") != "worker"
    assert any(path.endswith("/site-packages") for path in main.library_paths)
    assert not main.at("batch")


def test_rank_outlasts_its_group(family):
    keys = ("rank", "world_size", "rank_source")
    seen = [tuple(process.properties[key] for key in keys) for process in family["ranks"]]
    assert seen == [("0", "2", "torch.distributed"), ("1", "2", "torch.distributed")]


def test_simulated_group_gives_no_rank(family):
    assert "world_size" not in family["fake"][0].properties


def test_training_job_sees_no_difference(stepleak, python_for):
    job = (python_for("torch-2.14"), JOBS / "invisible_job.py")
    run = stepleak.preload(*job)
    assert run.job.stdout == execute(*job, cwd=stepleak.folder).stdout
    assert "False" not in run.job.stdout.splitlines()
    main = run.processes()[0]
    assert (len(main.at("update")), main.problems) == (606, [])


def test_losses_are_bit_identical_and_the_dump_holds_no_data(stepleak, python_for):
    job = (python_for("torch-2.10"), JOBS / "seeded_job.py")
    losses = execute(*job).stdout
    assert len(set(losses.split())) == 30
    for exact in (False, True):
        run = stepleak.preload(*job, exact=exact)
        assert run.job.stdout == losses
        assert run.processes()[0].payloads("graph")
        assert not any(b"EMASES" in file.read_bytes() for file in run.dump.iterdir())


PLAIN_JOB = """
import sys
print(sorted(sys.modules), len(sys.meta_path), sorted(globals()))
import json, multiprocessing
multiprocessing.get_context("fork").Process(target=int).start()
print(sorted(sys.modules))
print(sys.version.split()[0])
print(json.__file__.rpartition("/json/")[0])
"""


@pytest.mark.parametrize("flags", [(), ("-I", "-S", "-X", "dev", "-W", "error", "-bb")])
def test_plain_python_sees_no_difference(stepleak, every_python, flags):
    job = (every_python, *flags, "-c", PLAIN_JOB)
    run, bare = stepleak.preload(*job), execute(*job)
    assert (run.job.stdout, run.job.stderr) == (bare.stdout, bare.stderr)
    parent, child = run.processes()
    assert parent.properties["python"] in bare.stdout.splitlines()
    assert set(parent.library_paths) & set(bare.stdout.splitlines())
    assert [(len(process.at("exit")), process.problems) for process in (parent, child)] == [(1, [])] * 2


def test_unexpected_library_is_reported_and_harmless(stepleak, python_for):
    package = stepleak.folder / "torch"
    package.mkdir()
    (package / "version.py").touch()
    run = stepleak.preload(python_for("3.12"), "-c", "import torch.version, colorsys; print('done')")
    assert (run.job.stdout, run.job.stderr) == ("done\n", "")
    ((severity, text),) = run.processes()[0].problems
    assert severity == "note"
    assert "AttributeError" in text
