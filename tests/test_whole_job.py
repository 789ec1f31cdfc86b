"""A pass needs the whole job: all its processes, recorded to a normal end."""

import signal
import sys
import textwrap

import pytest

from support.dumpwriter import ProcessWriter
from support.product import EXECUTABLE, Run
from support.programs import started
from support.scenes import check, flat, gating, job, leak

MB = 10**6
PRELUDE = """\
import ctypes, os, signal, subprocess, sys, time
def train(steps=30, pause=0):
    for _ in range(steps):
        ctypes.CDLL(None).stepleak_step()
        time.sleep(pause)
"""
TORCHRUN = ["/usr/bin/python3", "/usr/bin/torchrun", "train.py"]


def python(body):
    return sys.executable, "-c", PRELUDE + textwrap.dedent(body)


def only_gap(report):
    (gap,) = report["gaps"]
    return gap


def launcher(**process):
    return job({}, 20, "time", 10**8, **{"pid": 50} | process)


@pytest.fixture(scope="module")
def helper(compiled):
    return compiled("shim/helper.c", "-static")


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("sys.exit(4)", 4, "failed with status 4"),
        ("os.kill(os.getpid(), 9)", -9, "killed by signal 9"),
        ("os.execve('/bin/true', ['true'], {})", 0, "though the process exited"),
    ],
)
def test_a_job_that_did_not_finish_is_inconclusive(stepleak, ending, status, words):
    run = stepleak.run(*python(f"train(); {ending}"), flags=["--check"], status=status or 3)
    assert words in only_gap(run.check(status=3))


def test_a_leak_shows_in_a_job_that_failed(tmp_path):
    job({7: leak(MB)}).end(1).save(tmp_path)
    assert "failed with status 1" in only_gap(check(tmp_path, status=1))


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [("{}; exit 2", 2, "status 2"), ("{}; kill -9 $$", -9, "signal 9"), ("{}; exec false", 1, "status 1")],
)
def test_a_launcher_that_fails_after_a_healthy_job_is_inconclusive(stepleak, compiled, script, status, words):
    run = stepleak.run("sh", "-c", script.format(compiled("shim/loop.c")), status=status)
    assert words in only_gap(run.check(status=3))


def test_a_script_may_check_the_job_that_it_has_started(stepleak, compiled):
    script = f'{compiled("shim/loop.c")}; LD_PRELOAD= {EXECUTABLE} check "$STEPLEAK_DIR"; exit $?'
    assert "CLEAN" in stepleak.preload("sh", "-c", script).job.stdout


def test_a_trials_process_that_crashed_early_is_a_gap(tmp_path):
    launcher().end().save(tmp_path)
    job({7: flat}, parent_pid=50, start_ms=10).end().save(tmp_path)
    job({7: flat}, 5, pid=101, parent_pid=50, start_ms=1500).end(1).save(tmp_path)
    assert "(pid 101): the job failed" in only_gap(check(tmp_path, status=3))


@pytest.mark.parametrize(("steps_after", "status"), [(0, 3), (30, 0)])
def test_running_out_of_memory_is_a_gap_unless_steps_follow(tmp_path, steps_after, status):
    writer = job({7: flat})
    site = writer.site("cuda_tensor", ("train", "train.py", 9), device=0)
    writer.snapshot({}, "out_of_memory")
    writer.record("out_of_memory", writer.sequence, 1, 1, site, 900 * MB, 0, 0, 0, 100 * MB, 200 * MB, 0)
    for _ in range(steps_after):
        writer.snapshot({})
    writer.end().save(tmp_path)
    assert ["ran out of memory" in gap for gap in check(tmp_path, status=status)["gaps"]] == [True] * bool(
        status
    )


@pytest.mark.parametrize(
    ("ending", "status"),
    [("signal.raise_signal(15)", -15), ("raise KeyboardInterrupt", -2), ("sys.exit(143)", 143)],
)
def test_a_job_that_says_that_it_was_stopped_can_pass(stepleak, ending, status):
    report = stepleak.preload(*python(f"train(); {ending}"), status=status).check(status=0)
    assert report["processes"][0]["complete"]


def test_a_stop_before_enough_steps_is_too_short(stepleak):
    run = stepleak.preload(*python("train(5); signal.raise_signal(15)"), status=-15)
    assert "too few steps" in only_gap(run.check(status=3))


SERVICE = python("train(); print(flush=True); time.sleep(600)")


@pytest.mark.parametrize(("flags", "status"), [((), -signal.SIGTERM), (("--check",), 0)])
def test_a_service_that_run_sees_stopped_passes_also_in_a_pack(stepleak, tmp_path, flags, status):
    with started(EXECUTABLE, "run", "-o", "dump", *flags, "--", *SERVICE, cwd=tmp_path) as run:
        run.stdout.readline()
        run.terminate()
        assert run.wait(60) == status
    stepleak("pack", "dump")
    for name in ("dump", "dump.steppack"):
        Run(None, tmp_path / name).check(status=0)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, 3)])
def test_a_parent_tells_how_its_service_ended(stepleak, number, status):
    body = f"""
        service = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
        service.stdout.readline(), service.send_signal({number}), service.wait()
    """
    stepleak.preload(*python(body), *SERVICE).check(status=status)


@pytest.mark.parametrize(("program", "status"), [("/usr/bin/timeout", 0), ("/usr/bin/make", 3)])
def test_the_status_of_timeout_is_no_failure(tmp_path, program, status):
    launcher(pid=40, command=["/bin/sh"]).child(50, 1, 1900, 124 << 8).end(124).save(tmp_path)
    launcher(parent_pid=40, start_ms=1, command=[program]).child(100, 1, 1500, 15).end(124).save(tmp_path)
    job({7: flat}, parent_pid=50, start_ms=10).save(tmp_path)
    check(tmp_path, status=status)


@pytest.mark.parametrize(("steps", "status"), [(100, 0), (1000, 3)])
def test_a_signal_to_the_group_stops_the_children_that_wrote_nothing_after_it(tmp_path, steps, status):
    launcher(command=["/bin/sh"], stop_signal=15).save(tmp_path)
    job({7: flat}, steps, parent_pid=50, start_ms=10).save(tmp_path)
    check(tmp_path, status=status)


@pytest.mark.parametrize(("top", "top_status", "status"), [("/bin/sh", 0, 3), ("/usr/bin/timeout", 124, 0)])
def test_ranks_that_torchrun_stopped_pass_only_if_it_was_stopped_too(tmp_path, top, top_status, status):
    launcher(pid=40, command=[top]).end(top_status).save(tmp_path)
    launcher(parent_pid=40, start_ms=1, command=TORCHRUN).child(100, 1, 1500, 15).end(1).save(tmp_path)
    job({7: flat}, parent_pid=50, start_ms=10, rank=0, world_size=2).save(tmp_path)
    check(tmp_path, "--ranks", "0", status=status)


@pytest.mark.parametrize(("by_parent", "status"), [(True, 0), (False, 3)])
def test_a_pools_process_may_be_killed_only_by_its_parent(tmp_path, by_parent, status):
    launcher().child(100, 1, 1500, 9, was_killed_by_parent=by_parent).end().save(tmp_path)
    job({7: flat}, parent_pid=50, start_ms=10, origin="fork").save(tmp_path)
    check(tmp_path, status=status)


def test_a_dump_that_lacks_a_workers_file_is_inconclusive(stepleak):
    body = """
        import multiprocessing
        context = multiprocessing.get_context("fork")
        ready = context.Semaphore(0)
        def work():
            ctypes.CDLL(None).stepleak_mark(b"ready"), ready.release(), time.sleep(600)
        for _ in range(2):
            context.Process(target=work, daemon=True).start(), ready.acquire()
        train(pause=0.005)
    """
    run = stepleak.run(*python(body))
    run.check(status=0)
    _, *workers = run.processes()
    for worker, words in zip(workers, ("the file of its child", "the files of its child"), strict=True):
        worker.path.unlink()
        assert words in only_gap(run.check(status=3))


@pytest.mark.parametrize("start", ["subprocess.run(sys.argv[1:])", "os.system(' '.join(sys.argv[1:]))"])
def test_real_work_in_an_unrecorded_child_is_a_gap_beside_the_parents_steps(stepleak, helper, start):
    run = stepleak.run(*python(f"train(); {start}"), helper, 600)
    assert "were not recorded" in only_gap(run.check(status=3))


def test_short_helpers_and_one_that_the_steps_measured_leave_a_job_clean(stepleak, helper):
    body = """
        server = subprocess.Popen([sys.argv[1], "300", "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        server.stdout.readline(), time.sleep(0.1)
        for _ in range(30):
            subprocess.run([sys.argv[1], "1"]), train(1)
        server.communicate()
    """
    stepleak.run(*python(body), helper).check(status=0)


@pytest.mark.parametrize(
    ("child", "status"),
    [
        ({"program": "ffmpeg", "end_ms": 1500, "processor_ms": 3000}, 0),
        ({"program": "python3", "end_ms": 1500, "processor_ms": 1500}, 3),
        ({"program": "sleep", "end_ms": 99_000, "processor_ms": 1}, 0),
        ({"program": "solver", "end_ms": 99_000, "processor_ms": 9000, "readings_at_steps": 50}, 3),
    ],
)
def test_which_unrecorded_children_did_real_work(tmp_path, child, status):
    job({7: flat}, elapsed_ns=10**9).child(101, 0, has_file=False, **child).end().save(tmp_path)
    check(tmp_path, status=status)


def test_a_static_launcher_is_not_charged_with_its_recorded_job(tmp_path):
    launcher().child(60, 1, 1900, has_file=False, program="uv", processor_ms=1010).end().save(tmp_path)
    job({7: flat}, parent_pid=60, start_ms=10, cpu_ms=1000).end().save(tmp_path)
    check(tmp_path, status=0)


def test_a_reused_folder_whose_latest_run_recorded_nothing_is_inconclusive(stepleak, tmp_path, compiled):
    command = ("run", "-q", "-o", "dump", "--", compiled("shim/loop.c"), "--token=secret")
    stepleak(*command)
    assert len(list((tmp_path / "dump").iterdir())) == 1
    stepleak(*command, env={"STEPLEAK_DISABLE": 1})
    assert "nothing was recorded of `loop`" in only_gap(check(tmp_path / "dump", status=3))
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "dump").iterdir())
    stepleak(*command)
    check(tmp_path / "dump", status=0)


@pytest.mark.parametrize(
    ("earlier", "words"),
    [(job({7: leak(MB)}, run="a").end(), "leaks"), (job({}, run="a").end(1), "is inconclusive")],
)
def test_a_failing_run_of_another_command_counts_until_it_is_rerun(tmp_path, earlier, words):
    earlier.save(tmp_path)
    job({7: flat}, run="b", pid=200, start_ms=5000, command=["python3", "other.py"]).end().save(tmp_path)
    gap = only_gap(check(tmp_path, status=3))
    assert f"another command that {words}" in gap and "--run a" in gap
    check(tmp_path, "--run", "b", status=0)
    job({7: flat}, run="c", pid=300, start_ms=9000).end().save(tmp_path)
    check(tmp_path, status=0)


@pytest.mark.parametrize(("script", "status"), [("train.py", 0), ("other.py", 3)])
def test_a_short_run_is_made_up_for_by_a_longer_one_of_its_script(tmp_path, script, status):
    job({7: flat}, 5, run="a").end().save(tmp_path)
    command = ["python3", script, "--steps=100"]
    job({7: flat}, run="b", pid=200, start_ms=5000, command=command).end().save(tmp_path)
    check(tmp_path, status=status)


@pytest.mark.parametrize(("live", "status"), [(leak(MB), 1), (flat, 0)])
def test_an_attempt_before_a_restart_counts_for_its_leaks_alone(tmp_path, live, status):
    launcher(command=TORCHRUN).end().save(tmp_path)
    for rank in range(2):
        place = {"parent_pid": 50, "rank": rank, "world_size": 2}
        first = job({7: live}, pid=100 + rank, start_ms=10, restart=0, **place)
        (first.end(1) if rank else first).save(tmp_path)
        ProcessWriter(pid=200 + rank, start_ms=1100, restart=1, **place).end(1).save(tmp_path)
        job({7: flat}, 30, pid=300 + rank, start_ms=1500, restart=2, **place).end().save(tmp_path)
    report = check(tmp_path, status=status)
    assert [process["pid"] for process in report["processes"]] == [300, 301, 100, 101, 50]
    assert (report["gaps"], gating(report)) == ([], [(7, "step", 2 * MB)] * status)
    assert [finding["ranks"] for finding in report["findings"]] == [[0, 1]] * status
