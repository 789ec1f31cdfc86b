"""Ranks, workers, launchers and reused folders, on made-up dumps."""

import itertools
import shutil

import pytest

from support.dumpwriter import ProcessWriter
from support.scenes import check, flat, gating, job, leak, line

MB = 10**6


def rank(number, live=flat, size=2, **process):
    defaults = {"pid": 100 + number, "rank_source": "torch.distributed"}
    return job({7: live}, rank=number, world_size=size, **defaults | process)


def worker(pid, live, batches=50, **process):
    options = {"parent_pid": 100, "origin": "fork", "role": "worker"} | process
    return job({9: live}, batches, "batch", elapsed_ns=2 * 10**7, pid=pid, **options)


def roles(report):
    return sorted((process["pid"], process["role"]) for process in report["processes"])


def test_equal_findings_merge_and_the_rank_that_differs_is_named(stepleak, tmp_path):
    for number, size in enumerate([9000, 9000, 9000, 90000]):
        rank(number, leak(size), 5).end().save(tmp_path)
    rank(4, flat, 5).end().save(tmp_path)
    (finding,) = check(tmp_path, status=1)["findings"]
    assert (finding["ranks"], finding["bytes_per_unit"]) == ([0, 1, 2, 3], 117000)
    text = stepleak("report", tmp_path).stdout
    assert "ranks 0-3 only, of 5, typically 9.0 kB each, but up to 90.0 kB on rank 3" in text


def test_the_limit_holds_for_each_process_and_not_for_their_sum(tmp_path):
    for number in range(8):
        rank(number, leak(3000), 8).end().save(tmp_path)
    assert check(tmp_path, status=0)["findings"][0]["bytes_per_unit"] == 24000


def test_a_missing_rank_is_inconclusive_unless_a_subset_is_chosen(tmp_path):
    rank(0, size=4).end().save(tmp_path)
    rank(3, leak(MB), size=4).end().save(tmp_path)
    assert "ranks 1-2 are missing" in check(tmp_path, status=1)["gaps"][0]
    assert [p["rank"] for p in check(tmp_path, "--ranks", "0", status=0)["processes"]] == [0]
    assert "rank 1 is missing" in check(tmp_path, "--ranks", "0-1", status=3)["gaps"][0]


def test_a_rank_that_died_before_its_first_step_is_inconclusive(tmp_path):
    rank(0).end().save(tmp_path)
    ProcessWriter(pid=101, rank=1, world_size=2).end(1).save(tmp_path)
    assert check(tmp_path, status=3)["gaps"][0].startswith("rank 1: the job failed with status 1")


def test_gathered_folders_with_equal_pids_skewed_clocks_and_copies_are_one_run(tmp_path):
    rank(0, host="a", run="first").end().save(tmp_path / "a")
    rank(1, leak(MB), host="b", run="second", pid=100, start_ms=30_000).end().save(tmp_path / "b")
    shutil.copytree(tmp_path / "b", tmp_path / "b again")
    report = check(tmp_path, status=1)
    assert (gating(report), report["findings"][0]["ranks"]) == ([(7, "step", MB)], [1])
    assert report["gaps"] == report["warnings"] == []


def test_the_ranks_that_slurm_gives_to_launchers_do_not_split_the_run(tmp_path):
    for node in range(2):
        place = {"host": f"node{node}", "run": f"task{node}"}
        job({1: flat}, 20, "time", 10**8, pid=50, rank=node, world_size=2, **place).end().save(tmp_path)
        for number in (2 * node, 2 * node + 1):
            rank(number, size=4, parent_pid=50, **place).end().save(tmp_path)
    assert [p["rank"] for p in check(tmp_path, status=0)["processes"]] == [0, 1, 2, 3, None, None]


@pytest.mark.parametrize("tokens", [("old", "new"), ("", "")])
def test_a_reused_folder_gives_its_latest_run_and_borrows_no_rank(tmp_path, tokens):
    for number in range(2):
        rank(number, leak(MB), run=tokens[0]).end().save(tmp_path)
    rank(1, pid=201, run=tokens[1], start_ms=5000).end().save(tmp_path)
    report = check(tmp_path, status=3)
    assert "rank 0 is missing" in report["gaps"][0]
    older = report["warnings"][0].rpartition(" ")[2]
    assert gating(check(tmp_path, "--run", older, status=1)) == [(7, "step", 2 * MB)]

    rank(0, pid=200, run=tokens[1], start_ms=5001).end().save(tmp_path)
    assert len(check(tmp_path, status=0)["processes"]) == 2


def test_a_folder_of_separate_dumps_says_which_one_is_shown(stepleak, tmp_path):
    job({7: leak(MB)}, run="old", command=["/bin/python", "leaky.py"]).end().save(tmp_path / "all/a")
    job({7: flat}, run="new", pid=200, start_ms=60_000).end().save(tmp_path / "all/b")
    text = " ".join(stepleak("check", "all", status=3).stdout.split())
    assert (
        "Which run: " in text
        and (
            "shown: `python3 train.py` in all/b at 2001-09-09 01:47:40 UTC. "
            "Not shown: `python leaky.py` in all/a at 2001-09-09 01:46:40 UTC, --run old"
        )
        in text
    )
    check(tmp_path / "all", "--run", "old", status=1)
    assert "--run old" in check(tmp_path / "all", status=3)["warnings"][0]


def test_a_rerun_on_fewer_nodes_replaces_the_gathered_run(tmp_path):
    for number, host in enumerate("ab"):
        rank(number, leak(MB), host=host, run="old").end().save(tmp_path / host)
    rank(0, size=1, host="a", run="new", pid=200, start_ms=60_000).end().save(tmp_path / "a")
    assert "--run old" in check(tmp_path, status=0)["warnings"][0]


def test_ranks_that_were_not_chosen_are_not_called_unrecorded(tmp_path):
    ProcessWriter(pid=50, cpu_ms=100, children_cpu_ms=8000).snapshot({}, "time", elapsed_ns=10**9).end().save(
        tmp_path
    )
    for number in range(2):
        rank(number, parent_pid=50, start_ms=10, cpu_ms=4000).end().save(tmp_path)
    gaps = check(tmp_path, "--ranks", "5", status=3)["gaps"]
    assert gaps == ["rank 5 is missing from a job of 2 ranks; --ranks counts from 0"]


def test_later_commands_under_an_exported_preload_are_no_run_but_a_failed_job_is(tmp_path):
    job({7: flat}, run="").end().save(tmp_path)
    ProcessWriter(pid=200, run="", start_ms=5000, command=["/bin/ls"]).end().save(tmp_path)
    assert roles(check(tmp_path, status=0)) == [(100, "main")]
    ProcessWriter(pid=300, run="", start_ms=9000).end(1).save(tmp_path)
    assert roles(check(tmp_path, status=3)) == [(300, "main")]


@pytest.mark.parametrize("restarts_of_rank_1", [1, 0])
def test_an_earlier_elastic_attempt_needs_no_end(tmp_path, restarts_of_rank_1):
    for number, restarts in enumerate([1, restarts_of_rank_1]):
        node = {"host": f"node{number}", "run": f"agent{number}"}
        job({1: flat}, 30, "time", 10**8, pid=50, **node).end().save(tmp_path)
        rank(number, parent_pid=50, restart=0, **node).save(tmp_path)
        rank(number, pid=200, parent_pid=50, restart=restarts, start_ms=1500, **node).end().save(tmp_path)
    report = check(tmp_path, status=0)
    assert roles(report) == [(50, "launcher")] * 2 + [(100, "main"), (101, "main")] + [(200, "main")] * 2
    assert "restarted" in report["warnings"][0]


def test_launchers_and_short_lived_children_add_no_noise(tmp_path):
    job({1: flat}, 120, "time", 10**8, pid=50).end().save(tmp_path)
    ProcessWriter(parent_pid=50, origin="fork", start_ms=10).save(tmp_path)
    job({7: flat}, parent_pid=50, start_ms=20).end().save(tmp_path)
    job({2: leak(MB)}, 10, "time", pid=101, parent_pid=100, start_ms=500).save(tmp_path)
    job({3: leak(MB)}, 2, "forward", pid=102, parent_pid=100, start_ms=600).end().save(tmp_path)
    report = check(tmp_path, status=0)
    assert report["findings"] == []
    assert all(process["complete"] for process in report["processes"])


@pytest.mark.parametrize(("rate", "status"), [(0, 0), (20_000, 1)])
def test_a_late_burst_of_imports_in_a_parent_is_no_leak_and_hides_none(tmp_path, rate, status):
    job({7: flat}, 200, parent_pid=50).end().save(tmp_path)
    driver = ProcessWriter(pid=50, exact=False)
    untraced, buffer = driver.site("heap"), line(driver, 3)  # That fills before the burst.
    steps = [0, 1, 4, 7, 12, 16, 17, 55, 95, 96, 142, 198]
    for tick, (before, step) in enumerate(itertools.pairwise(steps), 1):
        size = 10 * MB + step * rate + 300_000 * max(tick - 8, 0)
        sites = {buffer: (4000 * min(step, 95), min(step, 95)), untraced: (size, size // 100)}
        coverage = "selective" if tick <= 8 else "none"
        driver.snapshot(sites, "time", coverage=coverage, elapsed_ns=(step - before) * 10**7)
    sites = {buffer: (0, 0), untraced: (size - 300_000, size // 100 - 3000)}
    driver.snapshot(sites, "time", coverage="none", elapsed_ns=10**9)
    driver.end().save(tmp_path)
    check(tmp_path, status=status)


def test_a_shell_alone_is_not_a_recorded_job(tmp_path):
    job({1: flat}, 60, "time", 10**9, command=["/bin/bash", "job.sh"]).end().save(tmp_path)
    assert "nothing was recorded" in check(tmp_path, status=3)["gaps"][0]


def test_a_killed_job_under_a_launcher_that_succeeds_is_inconclusive(tmp_path):
    job({1: flat}, 20, "time", 10**8, pid=50).end().save(tmp_path)
    job({7: flat}, parent_pid=50, start_ms=10).save(tmp_path)
    assert "killed" in check(tmp_path, status=3)["gaps"][0]


def test_workers_are_placed_on_their_parents_steps_and_summed(tmp_path):
    job({7: flat}).end().save(tmp_path)
    for pid in (101, 102):
        worker(pid, leak(MB), batches=46, start_ms=1).save(tmp_path)
    report = check(tmp_path, status=1)
    assert gating(report) == [(9, "step", MB)]
    assert roles(report) == [(100, "main"), (101, "worker"), (102, "worker")]
    assert report["gaps"] == []


def test_a_cache_that_dies_with_each_epochs_workers_gates_at_the_rate_of_one(tmp_path):
    job({7: flat}, 200).end().save(tmp_path)
    for epoch in range(4):
        worker(101 + epoch, leak(MB), batches=24, start_ms=1 + 500 * epoch).end().save(tmp_path)
    assert gating(check(tmp_path, status=1)) == [(9, "step", MB / 2)]
