"""What an attached span shows: sites, holders, the past, and the processes below."""

import json
import sys
import urllib.request

import pytest

from support.attaching import FOLDER, attach, attached, finish, running, steps_in, steps_of, wait_until
from support.programs import ROOT
from support.scoring import innermost_line

JOB = FOLDER / "job.py"
PACKAGE = {"PYTHONPATH": ROOT / "python"}
SIZE, EARLIER = 50_033, 2000


def line_with(comment):
    return next(n for n, line in enumerate(JOB.read_text().splitlines(), 1) if line.endswith(comment))


def record(stepleak, *command, steps=150, env=None):
    with running(*command, env=PACKAGE | (env or {})) as job:
        with attached(stepleak, job.pid) as run:
            wait_until(lambda: steps_in(run) >= steps)
        finish(job)
    return run


def gating(report):
    return [finding for finding in report["findings"] if finding["gating"]]


def test_a_leak_has_its_line_its_holder_and_all_that_the_holder_has(stepleak, every_python):
    run = record(stepleak, every_python, JOB, "leaking")
    (finding,) = gating(run.check(status=1))
    assert finding["bytes_per_unit"] == pytest.approx(SIZE, rel=0.02)
    assert line_with("# leaks") in [frame.get("line") for frame in finding["sites"][0]["frames"]]
    assert finding["holder"]["name"] == "history"
    assert finding["holder"]["bytes"] == pytest.approx((EARLIER + steps_in(run)) * SIZE, rel=0.1)
    assert "LEAK" in run.job.output and "which has at least 1" in " ".join(run.job.output.split())


def test_a_healthy_span_is_clean_and_its_account_has_the_earlier_memory(stepleak):
    run = record(stepleak, sys.executable, JOB, "dormant")
    report = run.check(status=0)
    (account,) = [account for account in report["accounts"] if account["resource"] == "host_memory"]
    assert account["parts"]["earlier"] == pytest.approx(EARLIER * SIZE, rel=0.2)
    assert abs(account["parts"]["unexplained"]) < 10e6
    assert any("__main__.history" in note and "100 MB" in note for note in report["notes"]), report["notes"]


@pytest.mark.parametrize("allocator", ["pymalloc", "malloc", "debug"])
def test_small_objects_are_traced_and_weighed(stepleak, allocator):
    run = record(stepleak, sys.executable, JOB, "small_objects", env={"PYTHONMALLOC": allocator})
    finding = gating(run.check(status=1))[0]
    assert finding["holder"]["name"] == "history"
    assert 15_000 < finding["bytes_per_unit"] < 40_000
    assert 25e6 < finding["holder"]["bytes"] < 80e6


def test_freeing_earlier_memory_hides_no_leak(stepleak):
    (finding,) = gating(record(stepleak, sys.executable, JOB, "leaking_while_draining").check(status=1))
    assert finding["bytes_per_unit"] == pytest.approx(SIZE, rel=0.02)


@pytest.mark.parametrize("name", ["ring", "full_deque", "full_cache"])
def test_a_full_container_that_replaces_its_earlier_items_passes(stepleak, name):
    finding = record(stepleak, sys.executable, JOB, name).check(status=0)["findings"][0]
    assert finding["holder"]["capacity"]["items"] == pytest.approx(EARLIER, abs=1)


def test_a_container_of_one_length_whose_items_grow_leaks(stepleak):
    (finding,) = gating(record(stepleak, sys.executable, JOB, "buckets").check(status=1))
    assert finding["holder"]["name"].startswith("table")


@pytest.mark.parametrize("name", ["on_a_thread", "with_tracemalloc"])
def test_the_interpreter_is_joined_however_it_is_used(stepleak, every_python, name):
    finding = gating(record(stepleak, every_python, JOB, name, steps=300).check(status=1))[0]
    assert finding["holder"]["name"] == "history"
    assert innermost_line(finding["sites"][0], "job.py")


@pytest.mark.parametrize(
    "flags",
    [(), ("-no-pie", "-fno-pie"), ("-fno-plt", "-Wl,-z,now"), ("-Wl,-z,norelro",), ("-l:libjemalloc.so.2",)],
)
def test_a_native_program_is_hooked_however_it_is_linked(stepleak, compiled, flags):
    program = compiled("attach/loop.c", "-O0", *flags)
    (finding,) = gating(record(stepleak, program, "keep").check(status=1))
    assert finding["bytes_per_unit"] == pytest.approx(20_000, rel=0.02)
    assert [frame["function"] for frame in finding["sites"][0]["frames"][:3]] == [
        "new_block",
        "keep_block",
        "main",
    ]
    record(stepleak, program, "free").check(status=0)


def test_a_native_ring_that_replaces_earlier_blocks_is_no_leak(stepleak, compiled):
    report = record(stepleak, compiled("attach/loop.c", "-O0"), "ring").check(status=3)
    assert not gating(report) and "the memory from before attaching loses as much" in json.dumps(report)


def test_a_library_that_loads_later_is_covered(stepleak, compiled):
    run = record(stepleak, sys.executable, JOB, "late_library", compiled.library("attach/loop.c", "-O0"))
    (finding,) = gating(run.check(status=1))
    assert finding["sites"][0]["frames"][0]["function"] == "new_block"


def test_children_are_taken_whenever_and_however_they_start(stepleak):
    with running(sys.executable, JOB, "family", env=PACKAGE) as job:
        with attached(stepleak, job.pid) as run:
            wait_until(lambda: sum(len(steps_of(one)) > 100 for one in run.processes()) == 4)
        finish(job)
    report = run.check(status=1)
    assert all(process["complete"] for process in report["processes"]) and not report["gaps"]
    assert sum(finding["bytes_per_unit"] for finding in gating(report)) == pytest.approx(3 * SIZE, rel=0.05)


def test_an_idle_service_counts_its_requests_and_can_be_watched(stepleak):
    with running(sys.executable, JOB, "service", env=PACKAGE) as job:
        address = f"http://127.0.0.1:{int(job.stdout.readline())}"
        with attached(stepleak, job.pid) as run:
            for _ in range(200):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).close()
            assert "job.py" in stepleak("watch", run.dump, "--once").stdout
        finish(job)
    report = run.check(status=1)
    assert report["processes"][0]["steps"] in range(198, 201)
    assert gating(report)[0]["holder"]["name"] == "history"


def test_snapshot_asks_a_job_that_is_attached_to(stepleak):
    with running(sys.executable, JOB, "leaking", env=PACKAGE) as job, attached(stepleak, job.pid) as run:
        wait_until(lambda: steps_in(run) >= 60)
        assert "history" in stepleak("snapshot", run.dump).stdout


def test_a_second_attaching_starts_from_nothing(stepleak):
    with running(sys.executable, JOB, "leaking", env=PACKAGE) as job:
        runs = [attach(stepleak, job.pid, seconds=1.5) for _ in range(2)]
        finish(job)
    first, second = (gating(run.check(status=1))[0] for run in runs)
    assert (first["id"], first["holder"]["path"]) == (second["id"], second["holder"]["path"])
    assert second["bytes_per_unit"] == pytest.approx(SIZE, rel=0.02)
    assert second["holder"]["bytes"] > first["holder"]["bytes"]
    assert steps_of(runs[1].processes()[0])[0].number == 1


def test_the_driver_and_pytorchs_cache_are_hooked_in_a_running_job(stepleak, compiled, fake_gpu):
    program = compiled("attach/cuda_loop.cpp", *fake_gpu.include_flags, *fake_gpu.libraries)
    report = record(stepleak, program, env=fake_gpu.env).check(status=1)
    rates = {site["domain"]: site["bytes_per_unit"] for one in gating(report) for site in one["sites"]}
    assert (rates["cuda"], rates["cuda_tensor"]) == (pytest.approx(1 << 16), pytest.approx(1 << 17))
    (account,) = [account for account in report["accounts"] if account["resource"] == "device_memory"]
    assert account["parts"]["earlier"] > 100 << 20 and account["parts"]["unexplained"] < 4 << 20


def test_code_without_builtins_may_be_running_as_the_agent_starts(stepleak, every_python):
    report = record(stepleak, every_python, JOB, "without_builtins", steps=40).check(status=1)
    assert not [note for note in report["notes"] if "agent" in note]


@pytest.mark.slow
def test_a_leak_has_its_holder_while_the_main_thread_waits(stepleak):
    with running(sys.executable, JOB, "on_a_thread_without_steps", env=PACKAGE) as job:
        run = attach(stepleak, job.pid, seconds=11)
        finish(job)
    assert gating(run.check(status=1))[0]["holder"]["name"] == "history"
