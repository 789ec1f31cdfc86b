"""The gate judges what the kernel counts: each job of programs/running_out.py, and its healthy twin."""

import json
import sys
from pathlib import Path

import pytest

from support.scoring import innermost_line

PROGRAM = Path(__file__).parent / "programs/running_out.py"
MIB = 1 << 20

# The job, and its finding's resource, mechanism and rate.
LEAKS = [
    ("pinned_heap", "host_memory", "fragmentation", {"bytes_per_unit": MIB}),
    ("copied_pages", "host_memory", "copy_on_write", {"bytes_per_unit": 400 * 2064}),
    ("files", "descriptors", "retained", {"count_per_unit": 1}),
    ("sockets", "descriptors", "retained", {"count_per_unit": 2}),
    ("threads", "threads", "retained", {"count_per_unit": 1}),
    ("children", "processes", "retained", {"count_per_unit": 1}),
    ("shared_files", "shared_memory", "retained", {"bytes_per_unit": MIB / 4}),
    ("moved_shared_files", "shared_memory", "retained", {"bytes_per_unit": MIB / 4}),
    ("many_shared_files", "shared_memory", "retained", {"bytes_per_unit": 100 * 4096}),
    ("shared_log", "shared_memory", "retained", {"bytes_per_unit": MIB / 4}),
    ("memory_file", "shared_memory", "retained", {"bytes_per_unit": MIB / 4}),
    ("pool_per_epoch", "host_memory", "retained", {"bytes_per_unit": MIB / 2}),
    ("within_trials", "host_memory", "retained", {"bytes_per_unit": 100_000}),
    ("memo", "host_memory", "retained", {"bytes_per_unit": 80_000}),
]

HEALTHY = ("raw_memory", "pool_of_files", "files_of_children", "touched_slots", "touched_by_a_child")


@pytest.fixture
def job(stepleak):
    return lambda *arguments: stepleak.run(sys.executable, PROGRAM, *map(str, arguments))


def the_gating_one(report):
    (finding,) = [finding for finding in report["findings"] if finding["gating"]]
    return finding


def line_with(name):
    lines = PROGRAM.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {name}"))


def account(report, resource):
    return next(entry for entry in report["accounts"] if entry["resource"] == resource)


@pytest.mark.parametrize(("name", "resource", "mechanism", "rate"), LEAKS, ids=[leak[0] for leak in LEAKS])
def test_a_cause_is_one_finding_with_its_line(job, name, resource, mechanism, rate):
    finding = the_gating_one(job(name).check(status=1))
    assert (finding["resource"], finding["mechanism"], finding["unit"]) == (resource, mechanism, "step")
    assert {field: finding[field] for field in rate} == pytest.approx(rate, rel=0.25)
    assert innermost_line(finding["sites"][0], PROGRAM.name) == line_with(name)


@pytest.mark.parametrize("name", [*(leak[0] for leak in LEAKS), *HEALTHY])
def test_a_healthy_twin_passes(job, name):
    assert job(name, "mended").check(status=0)["verdict"] == "clean"


@pytest.mark.parametrize(
    ("name", "field", "rate"),
    [("raw_memory", "bytes_per_unit", MIB), ("files_of_raw_calls", "count_per_unit", 1)],
)
def test_growth_without_a_site_gates(job, name, field, rate):
    finding = the_gating_one(job(name).check(status=1))
    assert (finding["mechanism"], finding["sites"]) == ("unexplained", [])
    assert finding[field] == pytest.approx(rate, rel=0.1)


def test_an_arena_that_fills_gates_after_an_early_swing(job):
    finding = the_gating_one(job("filling_arena").check(status=1))
    assert finding["bytes_per_unit"] == pytest.approx(400 << 10, rel=0.1)


def test_a_bounded_holder_does_not_excuse_the_files_of_its_line(stepleak, python_for):
    """Each torch.save leaves a little garbage."""
    code = (
        "import ctypes, tempfile, torch\n"
        "with tempfile.TemporaryDirectory(dir='/dev/shm') as folder:\n"
        "    for step in range(200):\n"
        "        torch.save(torch.ones(30_000), f'{folder}/{step}')\n"
        "        ctypes.PyDLL(None).stepleak_step()\n"
    )
    (stepleak.folder / "job.py").write_text(code)
    finding = the_gating_one(stepleak.run(python_for("torch-2.14"), "job.py").check(status=1))
    assert (finding["resource"], finding["domains"][0]) == ("shared_memory", "shared_file")


def test_files_that_children_leave_in_shared_memory_are_not_clean(job):
    (gap,) = job("files_of_children").check(status=3)["gaps"]
    assert gap.startswith("cp") and "left files in /dev/shm" in gap


@pytest.mark.parametrize("keeps", [False, True])
def test_pytorchs_table_of_shared_tensors_is_not_blamed(stepleak, python_for, keeps):
    code = (
        "import torch\n"
        "model, seen = torch.nn.Linear(64, 2), []\n"
        "optimizer = torch.optim.SGD(model.parameters())\n"
        "for batch in torch.utils.data.DataLoader(torch.ones(1600, 256, 64), 16, num_workers=2):\n"
        "    torch.nn.functional.relu(model(batch).repeat(1, 1, 64)).sum().backward()\n"
        "    optimizer.step()\n"
        f"    seen += [batch] * {keeps}\n"
    )
    (stepleak.folder / "job.py").write_text(code)
    report = stepleak.run(python_for("torch-2.14"), "job.py").check(status=int(keeps))
    holders = [finding["holder"]["path"][0] for finding in report["findings"] if finding["gating"]]
    assert holders == ["__main__.seen"] * keeps


def test_imports_that_keep_failing_do_not_stop_the_tracing(job):
    run = job("failing_imports")
    assert run.processes()[0].at("time")[-1].coverage != "none"
    run.check(status=0)


def test_a_block_that_is_being_touched_has_its_size_as_the_bound(job):
    (finding,) = [f for f in job("touched_block", 500).check(status=0)["findings"] if "bound" in f]
    assert finding["bound"] == {"kind": "touched_block", "bytes": 500 * MIB}
    assert innermost_line(finding["sites"][0], PROGRAM.name) == line_with("touched_block")


def test_a_cache_whose_keys_repeat_has_its_size_estimated(job):
    (finding,) = [f for f in job("memo", "mended").check(status=0)["findings"] if "bound" in f]
    assert finding["bound"] == {"kind": "repeating_keys", "bytes": pytest.approx(1500 * 20_000, rel=0.25)}


def test_the_first_screen_says_why_a_mapped_file_is_harmless(job, stepleak):
    run = job("mapped_file")
    host = account(run.check(status=0), "host_memory")
    assert host["mapped_files_per_unit"] == pytest.approx(MIB, rel=0.1) and not host["grows"]
    assert "mapped files" in " ".join(stepleak("check", run.dump).stdout.split())


def test_reserved_address_space_is_no_part_of_the_peak(job, tmp_path):
    run = job("reserved_space")
    for ceiling, status in (("100MB", 0), ("8MB", 1)):
        (tmp_path / "stepleak.toml").write_text(f'max-peak = "{ceiling}"')
        run.check(status=status)


def test_growth_under_the_limit_gates_if_it_fills_the_machine_within_hours(job):
    run = job("under_a_limit", "AS", 8 << 30, "small_and_fast")
    assert the_gating_one(run.check(status=1))["bytes_per_unit"] == pytest.approx(2040, rel=0.1)
    run.check("--max-growth", "8KiB/step", status=0)


def test_growth_that_starts_too_late_for_a_trend_is_not_clean(job):
    (gap,) = job("late_start", 14).check(status=3)["gaps"]
    assert f"running_out.py:{line_with('late_start')}" in gap and "in the last 14 steps" in gap
    job("late_start", 5).check(status=0)
    job("late_start", 30).check(status=1)


@pytest.mark.parametrize(
    ("name", "status"), [("overwritten_ring", 0), ("converted_in_place", 0), ("beside_a_draining_queue", 3)]
)
def test_a_gain_beside_a_loss_passes_only_in_one_holder(job, name, status):
    assert len(job(name).check(status=status)["gaps"]) == (status == 3)


def test_the_forecast_goes_by_the_process_limit(job):
    descriptors = account(job("under_a_limit", "NOFILE", 200, "files").check(status=1), "descriptors")
    assert descriptors["limit"] == 200
    assert descriptors["full_after"] == {"unit": "step", "count": pytest.approx(200 - 63, abs=3)}
    host = account(job("under_a_limit", "AS", 1 << 30, "raw_memory").check(status=1), "host_memory")
    assert host["full_after"] == {"unit": "step", "count": pytest.approx(900, rel=0.1)}


def test_a_baseline_excuses_a_count_until_it_gets_worse(job, tmp_path):
    baseline = job("sockets").report()
    for count, status in ((2, 0), (1, 1)):
        the_gating_one(baseline)["processes"][0]["count_per_unit"] = count
        (tmp_path / "baseline.json").write_text(json.dumps(baseline))
        job("sockets").check("--baseline", tmp_path / "baseline.json", status=status)
