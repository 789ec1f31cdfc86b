"""Children, ranks and what a process says about itself."""

import stat
import sys

import pytest

# The shim knows a thread of the autograd engine by the file that starts it.
FORK_IN_BACKWARD = """
import ctypes, os
libc = ctypes.CDLL(None)
malloc, mark, start, join = libc.malloc, libc.stepleak_mark, libc.pthread_create, libc.pthread_join

def keep():
    malloc(70_000)
    mark(b"kept")

@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def backward(_):
    keep()
    if os.fork() == 0:
        keep()
        os._exit(0)
    os.wait()

thread = ctypes.c_ulong()
start(ctypes.byref(thread), None, backward, None)
join(thread, None)
"""


def test_every_child_has_its_own_file_and_only_its_own_blocks(stepleak, compiled):
    run = stepleak.preload(compiled("shim/family.c"), env={"STEPLEAK_DIR": "dump1"})
    processes = {}
    for process in run.processes():
        for mark in process.at("mark"):
            [size] = [live.bytes for site, live in mark.live.items() if site.frames and live.bytes >= 50_000]
            processes[size] = process
    first, forked, executed, spawned, last = (processes[50_000 + index] for index in range(5))
    assert (forked.origin, forked.parent_pid, forked.exit_status) == ("fork", first.pid, 3)
    assert (executed.parent_pid, spawned.parent_pid) == (first.pid, first.pid)
    assert (last.pid, last.start_ticks, last.ended, first.ended) == (
        first.pid,
        first.start_ticks,
        True,
        False,
    )


def test_a_child_of_vfork_that_allocates_leaves_its_parents_records_whole(stepleak, compiled):
    run = stepleak.preload(compiled("shim/allocating_vfork.c"))
    assert 50_000 in [site["bytes"] for site in run.diff("mark:before", "mark:after")["sites"]]


def test_a_child_forked_in_a_backward_pass_has_no_thread_that_waits_for_it(stepleak):
    job = stepleak.folder / "torch/autograd/job.py"
    job.parent.mkdir(parents=True)
    job.write_text(FORK_IN_BACKWARD)

    def is_waited_for(process):
        [site] = [site for site, live in process.mark("kept").live.items() if live == (70_000, 1)]
        return "waited_for_by" in [frame.kind for frame in site.frames]

    processes = stepleak.preload(sys.executable, job, exact=True).processes()
    assert [is_waited_for(process) for process in processes] == [True, False]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_relative_folder_holds_for_a_script_that_changes_directory(stepleak, shell):
    (stepleak.folder / "elsewhere").mkdir()
    run = stepleak.preload(shell, "-c", "cd elsewhere && env true", env={"STEPLEAK_DIR": "dump1"})
    assert ["true"] in [process.arguments for process in run.processes()]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("RANK=5 WORLD_SIZE=8 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", ("5", "8")),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 SLURM_PROCID=0", ("1", "2")),
        ("SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4", ("3", "4")),
        ("SLURM_PROCID=0 SLURM_NTASKS=4 LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2", ("1", "2")),
        ("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=4", (None, None)),
        ("RANK=captain", (None, None)),
    ],
)
def test_the_rank_comes_from_the_innermost_launcher(stepleak, variables, expected):
    [process] = stepleak.preload("true", env=dict(pair.split("=") for pair in variables.split())).processes()
    assert (process.properties.get("rank"), process.properties.get("world_size")) == expected


def test_a_dump_is_private_and_holds_no_secret(stepleak):
    shown = ["--tokenizer", "gpt2", "--max-tokens=64", "lr=0.1", "https://example.org/data", "--seed", "7"]
    secret = [
        *("--token", "sesame 1", "--wandb-api-key=sesame 2", "DB_PASSWORD=sesame3", "db.password=sesame4"),
        *("postgres://me:sesame5@host/db", "https://host/x?a=1&token=sesame6", "hf_sesame7sesame7sesame7"),
        "curl -H 'Authorization: Bearer sesame8' --password sesame9",
        '{"api_key": "sesame10"}',
    ]
    run = stepleak.preload("true", *shown, *secret, env={"SOME_VARIABLE": "sesame11"})
    [process] = run.processes()
    assert process.arguments[1 : len(shown) + 1] == shown
    assert "postgres://***@host/db" in process.arguments
    assert b"sesame" not in process.path.read_bytes()
    assert (stat.S_IMODE(run.dump.stat().st_mode), stat.S_IMODE(process.path.stat().st_mode)) == (
        0o700,
        0o600,
    )


def test_the_disable_switch_turns_everything_off(stepleak, compiled):
    run = stepleak.preload(compiled("shim/loop.c"), "keep=100", env={"STEPLEAK_DISABLE": "1"})
    assert (run.job.stdout, run.job.stderr, run.dump.exists()) == ("done\n", "", False)


def test_a_bad_value_is_named_and_the_job_is_still_recorded(stepleak):
    run = stepleak.preload("true", env={"STEPLEAK_EXACT": "maybe", "STEPLEAK_MAX_SIZE": "big"})
    assert "STEPLEAK_EXACT=maybe: give 1 or 0" in run.job.stderr
    assert "STEPLEAK_MAX_SIZE=big: give a whole number" in run.job.stderr
    assert run.processes()[0].ended


def test_a_long_chain_of_assignments_in_an_argument_is_masked(stepleak):
    [process] = stepleak.preload("true", "a=" * 7000 + "token=sesame").processes()
    assert b"sesame" not in process.path.read_bytes()


@pytest.mark.parametrize(
    ("script", "is_recorded"),
    [
        ("$JOB", True),
        ("env -i $JOB", False),
        ("env -i $JOB | cat", False),
        ("$SERVER & $JOB; kill -9 $!; wait", True),
        ("$SERVER & env -i $JOB; kill -9 $!; wait", False),
    ],
)
def test_a_script_that_starts_the_job_without_the_shim_does_not_pass_for_it(stepleak, script, is_recorded):
    (stepleak.folder / "job.py").write_text("import time\nwhile time.process_time() < 2: bytes(20_000)")
    (stepleak.folder / "server.py").write_text("import time\nwhile bytes(20_000): time.sleep(0.05)")
    launcher = (sys.executable, "-S", "-c", f"import os; os.system({script!r})")
    env = {"JOB": f"{sys.executable} job.py", "SERVER": f"{sys.executable} -S server.py"}
    gaps = stepleak.preload(*launcher, env=env).check(status=None)["gaps"]
    assert any("were not recorded" in gap for gap in gaps) != is_recorded
