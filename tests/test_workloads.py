"""Training scripts with known answers, each scored from one run. tests/workloads/README.md has the checks."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "workloads"
CASES = json.loads((FOLDER / "expected.json").read_text())


def blamed_line(site, file):
    frames = (frame for frame in site["frames"] if Path(frame.get("file") or "").name == file)
    return next((frame.get("line") for frame in frames), None)


def check_cause(case, finding):
    lines = {blamed_line(site, Path(case["file"]).name) for site in finding["sites"][:3]}
    assert lines & set(case["lines"])
    frames = finding["sites"][0]["frames"]
    text = " ".join(f"{frame.get('function')} {frame.get('file')}:{frame.get('line')}" for frame in frames)
    assert [part for part in case.get("cause", ()) if part not in text] == []


def check_holder(case, finding):
    if "type" in case:
        assert case["type"] in " ".join(entry["type"] for entry in finding["objects"])
    if "holder" in case:
        assert case["holder"] in " -> ".join(finding["holder"]["path"])
    if "holder_kinds" in case:
        assert finding["holder"]["kind"] in case["holder_kinds"]


def check_extent(case, findings):
    assert 1 <= len(findings) <= 3
    if "bytes_per_unit" in case:
        rate = sum(finding["bytes_per_unit"] for finding in findings if finding["unit"] == case["unit"])
        assert 0.6 <= rate / case["bytes_per_unit"] <= 1.5
    if "ranks" in case:
        assert sorted({rank for finding in findings for rank in finding["ranks"]}) == case["ranks"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_workload(stepleak, python_for, case):
    job = (python_for(case["env"]), FOLDER / case["file"], *case.get("args", ()))
    run = stepleak.run(*job, flags=case.get("run_args", ()), env={"HF_HUB_OFFLINE": "1"})
    report = run.check(*case.get("check_args", ()), status=int(case["leaks"]))
    findings = [finding for finding in report["findings"] if finding["gating"]]
    if "steps" in case:
        assert max(process["steps"] for process in report["processes"]) == case["steps"]
    if case["leaks"]:
        check_extent(case, findings)
        check_cause(case, findings[0])
        check_holder(case, findings[0])
    else:
        assert findings == []
