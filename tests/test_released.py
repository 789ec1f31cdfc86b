"""The files of each release keep their verdicts. released/README.md describes them."""

import json

import pytest

from released.record import HERE, LIMIT, SAMPLES
from support.product import Run

FOLDERS = sorted(HERE.glob("[0-9]*"))
NO_CONFIG = ("--config", "/dev/null")
# Each baseline and suppression, with the name of its sample.
POLICIES = [
    pytest.param(name, file, id=str(file.relative_to(HERE)))
    for folder in FOLDERS
    for name in SAMPLES
    for file in (folder / name / "baseline.json", *sorted((folder / name).glob("by-*.toml")))
]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(scope="module")
def new_runs(module_stepleak, python_for):
    """Each sample's job, with the default limits and with one so tight that a holder is worth looking for."""

    def run(job, **options):
        return module_stepleak.run(python_for("3.12"), *job, cwd=HERE, **options)

    return {
        name: {"rerun": run(job), "rerun with a limit": run(job, flags=("--check", *LIMIT), status=1)}
        for name, job in SAMPLES.items()
    }


@pytest.mark.parametrize("form", ["dump", "dump.steppack"])
def test_the_dump_opens_whole(folder, form):
    run = Run(None, folder / form)
    report = run.check(*NO_CONFIG, status=1)
    [process], [finding] = report["processes"], report["findings"]
    assert (process["steps"], process["complete"], report["gaps"]) == (40, True, [])
    assert finding["bytes_per_unit"] == pytest.approx(8192, rel=0.02)
    assert finding["sites"][0]["frames"][0]["line"] == 8
    assert "history" in finding["holder"]["path"][0]
    assert run.diff("mark:warm", "step:20")["bytes"] == pytest.approx(10 * 8192, rel=0.02)


@pytest.mark.parametrize("form", ["dump", "dump.steppack"])
@pytest.mark.parametrize("name", SAMPLES)
def test_the_finding_is_the_one_that_was_reported_then(folder, name, form):
    (then,) = json.loads((folder / name / "baseline.json").read_text())["findings"]
    (now,) = Run(None, folder / name / form).check(*NO_CONFIG, *LIMIT, status=1)["findings"]
    assert now["bytes_per_unit"] == pytest.approx(then["bytes_per_unit"], rel=0.02)
    assert (now["unit"], now["holder"]["path"]) == (then["unit"], then["holder"]["path"])


@pytest.mark.parametrize("source", ["dump", "dump.steppack", "rerun", "rerun with a limit"])
@pytest.mark.parametrize(("name", "policy"), POLICIES)
def test_a_baseline_or_suppression_still_excuses_the_leak(new_runs, name, policy, source):
    run = new_runs[name].get(source) or Run(None, policy.with_name(source))
    run.check(*NO_CONFIG, *LIMIT, status=1)
    is_baseline = policy.suffix == ".json"
    options = (*NO_CONFIG, "--baseline", policy) if is_baseline else ("--config", policy)
    report = run.check(*options, *LIMIT, status=0)
    excuses = [finding["excuse"]["kind"] for finding in report["findings"] if "excuse" in finding]
    assert (excuses, report["unused_suppressions"]) == (["baseline" if is_baseline else "suppressed"], [])


def test_a_baseline_does_not_excuse_more_of_the_same_leak(folder, new_runs):
    baseline = folder / "small/baseline.json"
    new_runs["large"]["rerun"].check(*NO_CONFIG, *LIMIT, "--baseline", baseline, status=1)


def test_the_configuration_still_suppresses_it(folder, new_runs):
    for run in (Run(None, folder / "dump"), new_runs["."]["rerun"]):
        report = run.check("--config", folder / "stepleak.toml", status=0)
        assert "Kept for a plot" in str(report["findings"])
