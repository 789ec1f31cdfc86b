"""Training scripts with known answers, each scored from one run. tests/workloads/README.md has the checks."""

import json
from pathlib import Path

import pytest

from support.programs import ROOT
from support.scoring import misses

FOLDER = Path(__file__).parent / "workloads"
CASES = json.loads((FOLDER / "expected.json").read_text())
LIBRARY_CASES = json.loads((FOLDER / "libraries/expected.json").read_text())
REPORTED_CASES = json.loads((FOLDER / "reports/expected.json").read_text())
WALKTHROUGHS = (ROOT / "docs/finding-a-leak.md").read_text()
# Each case takes several seconds. These stand for the rest, which are left to `scripts/test --slow`.
QUICK = (
    *("lost_dtensor_specs", "lost_dtensor_specs_fixed", "fabric_cycle", "two_rank_feature_statistics"),
    *("audio_crops_persistent_loader", "gradient_telemetry", "late_prediction_log", "dqn_replay_buffer"),
    *("periodic_checkpoint_and_eval", "widening_sweep", "class_activation_maps", "kernel_fallback"),
)


def marked(case):
    return pytest.param(case, id=case["name"], marks=() if case["name"] in QUICK else pytest.mark.slow)


def checked(stepleak, python, script, case, status):
    job = (python, script, *case.get("args", ()))
    run = stepleak.run(*job, flags=case.get("run_args", ()), env={"HF_HUB_OFFLINE": "1"})
    return run.check(*case.get("check_args", ()), status=status)


def assert_passes_once_fixed(stepleak, python_for, script, case):
    text = script.read_text()
    for old, new in case.get("fix", ()):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    fixed = stepleak.folder / script.name
    fixed.write_text(text)
    python = python_for(case.get("fixed_env", case["env"]))
    assert checked(stepleak, python, fixed, case, status=0)["gaps"] == []


@pytest.mark.parametrize("case", [marked(case) for case in CASES])
def test_workload(stepleak, python_for, case):
    script, status = FOLDER / case["file"], int(case["leaks"])
    report = checked(stepleak, python_for(case["env"]), script, case, status)
    assert misses(case, status, report) == []
    if case["leaks"] and "examples/" in case["file"]:
        assert report["findings"][0]["id"] in WALKTHROUGHS
    if "fix" in case:
        assert_passes_once_fixed(stepleak, python_for, script, case)


@pytest.mark.parametrize("case", [marked(case) for case in REPORTED_CASES])
def test_reported_leak_is_explained_and_passes_once_fixed(stepleak, python_for, case):
    script = FOLDER / "reports" / case["file"]
    report = checked(stepleak, python_for(case["env"]), script, case, status=1)
    assert misses(case, 1, report) == []
    assert_passes_once_fixed(stepleak, python_for, script, case)


@pytest.mark.slow
@pytest.mark.parametrize("case", LIBRARY_CASES, ids=lambda case: case["name"])
def test_job_with_real_libraries(stepleak, python_for, case):
    job = (python_for("libraries"), FOLDER / "libraries" / case["file"], *case.get("args", ()))
    report = stepleak.run(*job, env={"HF_HUB_OFFLINE": "1"}).check(status=int(case["leaks"]))
    assert report["gaps"] == []


def test_exact_mode_gives_the_dtensor_leak_between_two_early_steps(stepleak, python_for):
    case = next(case for case in CASES if case["name"] == "lost_dtensor_specs")
    run = stepleak.run(python_for(case["env"]), FOLDER / case["file"], flags=["--exact"])
    difference = run.diff("step:10", "step:60")
    assert difference["exact"]
    python_bytes = sum(site["bytes"] for site in difference["sites"] if site["domain"] == "python")
    assert python_bytes == pytest.approx(50 * case["bytes_per_unit"], rel=0.1)
    assert difference["bytes"] == pytest.approx(2_060_000, rel=0.1)  # With the specs' C++ parts.
