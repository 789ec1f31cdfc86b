"""The agent finds steps and trials in unedited jobs. The scenarios and their counts are in tests/agent/."""

import json
from pathlib import Path

import pytest

JOBS = Path(__file__).parent / "agent"


def observe(process):
    by_sequence = {snapshot.sequence: snapshot for snapshot in process.snapshots}
    starts = [by_sequence[sequence] for sequence, _ in process.trials]
    assert all(start.boundary == "construction" for start in starts)
    assert [start.sequence for start in starts] == sorted({start.sequence for start in starts})
    counts = {kind: len(process.at(kind)) for kind in ("update", "forward", "construction", "exit")}
    labels = sorted({start.label for start in starts})
    return counts | {"trials": len(starts), "starts": labels, "problems": process.problems}


def check_scenarios(run):
    scenarios = json.loads(run.job.stdout.splitlines()[-1])
    processes = {process.pid: process for process in run.processes()}
    wrong = {}
    for name, scenario in scenarios.items():
        expected = scenario["expected"] | {"exit": 1, "problems": [], "status": 0}
        seen = observe(processes[scenario["pid"]]) | {"status": scenario["status"]}
        if misses := {key: (seen[key], value) for key, value in expected.items() if seen[key] != value}:
            wrong[name] = misses
    assert scenarios
    assert not wrong, f"(seen, expected): {json.dumps(wrong)}\n{run.job.stderr}"


@pytest.mark.parametrize(
    ("job", "torch"),
    [
        *(("steps_job.py", f"torch-{version}") for version in ("2.1", "2.6", "2.14", "2.16")),
        *(("trials_job.py", f"torch-{version}") for version in ("2.14", "2.16")),
    ],
)
def test_plain_pytorch(stepleak, python_for, job, torch):
    check_scenarios(stepleak.preload(python_for(torch), JOBS / job))


def test_lightning(stepleak, python_for):
    check_scenarios(stepleak.preload(python_for("torch-2.10"), JOBS / "lightning_job.py"))


@pytest.mark.parametrize("job", ["hugging_face_job.py", "deepspeed_job.py"])
def test_other_trainers(stepleak, python_for, job):
    check_scenarios(stepleak.preload(python_for("trainers"), JOBS / job, env={"HF_HUB_OFFLINE": "1"}))
