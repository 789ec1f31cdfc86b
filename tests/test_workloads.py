"""Training scripts with known answers, each scored from one run. tests/workloads/README.md has the checks."""

import json
from pathlib import Path

import pytest

from support.scoring import misses

FOLDER = Path(__file__).parent / "workloads"
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_workload(stepleak, python_for, case):
    job = (python_for(case["env"]), FOLDER / case["file"], *case.get("args", ()))
    run = stepleak.run(*job, flags=case.get("run_args", ()), env={"HF_HUB_OFFLINE": "1"})
    status = int(case["leaks"])
    assert misses(case, status, run.check(*case.get("check_args", ()), status=status)) == []
