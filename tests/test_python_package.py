"""The optional `stepleak` package, and its pytest plugin."""

import importlib.metadata
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import product
from support.programs import ROOT, execute

CASES = Path(__file__).parent / "agent/released_cases.py"
PLUGIN = ("-m", "pytest", "-p", "stepleak.pytest_plugin", "-p", "no:cacheprovider", "-c", os.devnull)
PYTEST_AND_ITS_NEEDS = ("pytest", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli")

JOB = """
import stepleak
for _ in range(2):
    stepleak.trial()
    for _ in range(3):
        stepleak.step()
stepleak.mark("caf\\xe9 \\0\\udc80")
print(stepleak.is_tracking())
"""


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """Makes the package, the command and pytest available to any interpreter."""
    folder = tmp_path_factory.mktemp("packages")
    (folder / "stepleak").symlink_to(ROOT / "python/stepleak")
    for name in PYTEST_AND_ITS_NEEDS:
        distribution = importlib.metadata.distribution(name)
        for entry in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            (folder / entry).symlink_to(distribution.locate_file(entry))
    search_path = f"{product.EXECUTABLE.parent}:{os.environ['PATH']}"
    return {"PYTHONPATH": folder, "PATH": search_path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def test_calls_are_recorded(stepleak, variables):
    run = stepleak.preload(sys.executable, "-c", JOB, env=variables)
    (process,) = run.processes()
    assert run.job.stdout == "True\n"
    assert (len(process.at("explicit_trial")), len(process.at("explicit_step"))) == (2, 6)
    assert [snapshot.label for snapshot in process.at("mark")] == ["caf\xe9 \\udc80"]


def test_calls_do_nothing_without_the_shim(every_python, variables, tmp_path):
    job = JOB + "with stepleak.expect_released(): pass"
    result = execute(every_python, "-W", "error", "-c", job, env=variables, cwd=tmp_path)
    assert (result.stdout, result.stderr, [*tmp_path.iterdir()]) == ("False\n", "", [])


def failures(python, variables, folder, *options):
    """Runs the cases under `pytest --stepleak`, and gives each one's failure text or None."""
    results = folder / "results.xml"
    command = (python, *PLUGIN, "--stepleak", f"--junitxml={results}", "--noconftest", CASES, *options)
    execute(*command, env=variables, cwd=folder, status=1)
    cases = ElementTree.parse(results).iter("testcase")
    return {case.get("name"): case.findtext("failure") or case.findtext("error") for case in cases}


def test_cached_sharded_model_fails_after_one_model(python_for, variables, tmp_path):
    seen = failures(python_for("torch-2.6"), variables, tmp_path, "-k", "sharded_export")
    assert "_get_fqns" in seen["test_sharded_export"]


def test_only_leaks_fail_and_name_their_holder(python_for, variables, tmp_path):
    seen = failures(python_for("torch-2.10"), variables, tmp_path)
    assert "released_cases.losses" in seen.pop("test_leak_of_one_scalar")
    assert "released_cases.count_parameters" in seen.pop("test_leak_in_a_block")
    assert "(cycle)" in seen.pop("test_leak_until_collected")
    healthy = (
        "test_sharded_export",
        "test_earlier_leaks_do_not_count",
        "test_unmarked_tests_are_not_checked",
    )
    assert seen == dict.fromkeys(healthy)


@pytest.fixture
def marked_test(tmp_path):
    path = tmp_path / "test_marked.py"
    path.write_text("import pytest\n@pytest.mark.no_leaks\ndef test_nothing(): pass")
    return path


def test_marker_is_harmless_without_the_option(variables, marked_test):
    result = execute(sys.executable, *PLUGIN, "--strict-markers", marked_test, env=variables)
    assert "1 passed" in result.stdout


def test_option_refuses_to_pass_unchecked(variables, marked_test):
    disabled = variables | {"STEPLEAK_DISABLE": "1"}
    result = execute(sys.executable, *PLUGIN, "--stepleak", marked_test, env=disabled, status=4)
    assert "nothing is being recorded" in result.stderr
