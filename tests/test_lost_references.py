"""A lost reference is blamed on the call that lost it, or on none."""

import json
from pathlib import Path

import pytest

JOB = Path(__file__).parent / "diagnosis/losing_job.py"
LINES = JOB.read_text().splitlines()


@pytest.fixture(scope="module")
def library(compiled):
    return compiled.library("diagnosis/loser.c", name="libloser.so")


def finding_of(run):
    (finding,) = [finding for finding in run.check(status=1)["findings"] if finding["gating"]]
    assert finding["holder"]["kind"] == "lost"
    return finding


def blamed(finding):
    frame = next(frame for frame in finding["sites"][0]["frames"] if frame.get("user"))
    return frame["function"], LINES[frame["line"] - 1]


@pytest.mark.parametrize("work", ["plain", "temporary", "from_a_queue", "in_a_tuple"])
def test_the_first_site_is_the_call_that_lost_it(stepleak, every_python, library, work):
    finding = finding_of(stepleak.run(every_python, JOB, library, work))
    function, line = blamed(finding)
    assert (function, line.endswith("# loses")) == (work, True)
    assert finding["sites"][0]["loses_reference"] == ["libloser.so"]
    assert finding["advice"].startswith("the fault is in libloser.so,")
    assert finding["bytes_per_unit"] == pytest.approx(20_000, rel=0.05)


@pytest.mark.parametrize("work", ["in_a_thread", "with_forks", "beside_a_shared_dict"])
def test_threads_forks_and_large_heaps_do_not_move_the_blame(stepleak, every_python, library, work):
    function, line = blamed(finding_of(stepleak.run(every_python, JOB, library, work)))
    assert (function, line.endswith("# loses")) == ("plain", True)


@pytest.mark.parametrize("work", ["beside_an_array_of_objects", "of_an_array"])
def test_numpy_is_neither_crashed_nor_blamed(stepleak, python_for, library, work):
    finding = finding_of(stepleak.run(python_for("torch-2.10"), JOB, library, work))
    assert blamed(finding) == (work, "    lose(data)  # loses")
    assert finding["sites"][0]["loses_reference"] == ["libloser.so"]


@pytest.mark.parametrize("work", ["under_a_tracer", "beside_a_hold"])
def test_a_call_that_is_not_known_is_not_guessed(stepleak, every_python, library, work):
    """The job's own tracer is left alone. Of two references that are taken, either may be given back."""
    finding = finding_of(stepleak.run(every_python, JOB, library, work))
    assert "loses_reference" not in finding["sites"][0]
    assert "in which call is not known" in finding["advice"]


def test_every_format_names_both_lines_and_the_id_does_not_depend_on_the_call(stepleak, python_for, library):
    run = stepleak.run(python_for("3.12"), JOB, library, "plain")
    lost = f"losing_job.py:{LINES.index('    lose(data)  # loses') + 1} in plain"
    born = f"losing_job.py:{LINES.index('    return bytes(20_000)') + 1} in make"
    for command in ("report", "report -f markdown", "report -f junit", "report -f sarif", "why 1"):
        name, *options = command.split()
        text = stepleak(name, run.dump, *options).stdout
        assert 0 <= text.find(lost) < text.find(born), command

    unknown = stepleak.run(python_for("3.12"), JOB, library, "under_a_tracer")
    assert finding_of(unknown)["id"] == finding_of(run)["id"]
    for known, other in ((run, unknown), (unknown, run)):
        baseline = stepleak.folder / "baseline.json"
        baseline.write_text(json.dumps(known.report()))
        assert other.check("--baseline", baseline, status=0)["findings"][0]["excuse"]["kind"] == "baseline"
