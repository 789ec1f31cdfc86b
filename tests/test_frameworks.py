"""JAX, Keras, TensorFlow, Arrow, Ray and notebooks, each in its current release and in one of 2024."""

import json
from pathlib import Path

import pytest

from support.product import EXECUTABLE
from support.programs import ROOT, execute
from support.scoring import misses

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "workloads/frameworks"
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture(params=["current", "2024"])
def year(request):
    return request.param


@pytest.fixture
def python_with(year, python_for):
    return lambda env: python_for(env if year == "current" else f"{env}-{year}")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_workload(stepleak, python_with, year, case):
    case = {key: value for key, value in (case | case.get(f"in_{year}", {})).items() if value is not None}
    if case["name"].startswith("ray") and execute("unshare", "-n", "true", status=None).returncode != 0:
        pytest.skip("Ray is only started in a network namespace of its own")
    status = int(case["leaks"])
    run = stepleak.run(python_with(case["env"]), FOLDER / case["file"], *case.get("args", ()))
    report = run.check(status=status)
    assert misses(case, status, report) == []
    assert [warning for warning in report["warnings"] if "hook" in warning] == []


@pytest.mark.parametrize(
    ("back_end", "loop"),
    [
        *((name, loop) for name in ("tensorflow", "jax", "torch") for loop in ("fit", "predict")),
        ("tensorflow", "eager"),
    ],
)
def test_keras_has_a_step_for_each_batch_and_the_same_weights_as_bare(stepleak, python_with, back_end, loop):
    job = (python_with("clusters" if back_end == "torch" else "frameworks"), FOLDER / "keras_loops.py", loop)
    env = {"KERAS_BACKEND": back_end}
    run = stepleak.run(*job, "keep", env=env)
    report = run.check(status=1)
    building = 2 if (back_end, loop) == ("torch", "predict") else 0  # Forward calls, to PyTorch.
    assert report["processes"][0]["steps"] == 80 + building
    assert report["findings"][0]["holder"]["name"] == "log"
    assert report["findings"][0]["bytes_per_unit"] == pytest.approx(80_000, rel=0.05)
    assert run.job.stdout == execute(*job, "keep", env=env).stdout
    assert stepleak.run(*job, "drop", env=env).check(status=0)["gaps"] == []


@pytest.mark.parametrize(
    ("env", "job", "summary"),
    [
        ("frameworks", "jax_decayed_rate.py", "update() is recompiled at each step"),
        (
            "frameworks",
            "jax_mlp_metrics.py",
            "Keeps 2 ArrayImpl (several shapes, the largest float32 [256, 128])",
        ),
        ("clusters", "arrow_prediction_log.py", "Keeps 1 DoubleArray per step"),
    ],
)
def test_the_summary_is_in_the_frameworks_words_and_the_results_are_as_bare(
    stepleak, python_with, env, job, summary
):
    run = stepleak.run(python_with(env), FOLDER / job)
    assert run.check(status=1)["findings"][0]["summary"].startswith(summary)
    assert run.job.stdout == execute(python_with(env), FOLDER / job).stdout


SHELL = """
import sys
from IPython import InteractiveShell
shell = InteractiveShell.instance()
for cell in sys.argv[1:]:
    shell.run_cell(cell, store_history=True).raise_error()
"""


def test_a_cell_is_shown_without_its_text(stepleak, python_with, tmp_path):
    pasted = ["wandb login swordfish", "KEY=hunter2/abc", "pin = 918273645", "export KEY=\u201chunter2\u201d"]
    cells = ["kept = []", *["\nkept.append(('hunter2', bytes(50_000)))  # swordfish"] * 40, *pasted]
    (tmp_path / "cells.py").write_text(
        SHELL.replace("sys.argv[1:]", repr(cells)).replace(".raise_error()", "")
    )
    run = stepleak.run(python_with("frameworks"), "cells.py", env={"IPYTHONDIR": tmp_path})
    report = run.check(status=1)
    assert report["processes"][0]["step_boundary"] == "reruns of a cell"
    assert report["findings"][0]["holder"]["name"] == "kept"
    frame = next(frame for frame in report["findings"][0]["sites"][0]["frames"] if "cell" in frame)
    assert (frame["cell"], frame["source"]) == ("In[2]", 'kept.append(("...", bytes(50_000)))')
    recorded = b"".join(path.read_bytes() for path in run.dump.iterdir())
    assert b"hunter2" not in recorded
    assert b"swordfish" not in recorded
    assert b"918273645" not in recorded


def test_the_magics_show_what_a_cell_keeps_or_how_to_start(stepleak, python_with, tmp_path):
    cells = ("%load_ext stepleak", "%%stepleak\nkept = bytes(3_000_000)", "%stepleak")
    job = (python_with("frameworks"), "-c", SHELL, *cells)
    env = {"IPYTHONDIR": tmp_path, "PYTHONPATH": ROOT / "python", "PATH": EXECUTABLE.parent}
    shown = stepleak.run(*job, env=env).job.stdout
    assert shown.startswith("+3.0 MB from mark:")
    assert "INCONCLUSIVE" in shown
    assert execute(*job, env=env).stdout.startswith(
        "This kernel is not tracked. Start Jupyter with: stepleak run"
    )


def test_jaxs_own_count_for_a_gpu_goes_to_the_line_of_the_step(stepleak, python_with):
    job = (python_with("frameworks"), Path(__file__).parent / "frameworks/jax_on_a_stand_in.py")
    finding = stepleak.run(*job, "keep").check(status=1)["findings"][0]
    assert (finding["domains"][0], finding["sites"][0]["device"]) == ("jax", 1)
    assert finding["bytes_per_unit"] == pytest.approx(8_000_000, rel=0.01)
    assert finding["holder"]["name"] == "probes"
    assert stepleak.run(*job, "drop").check(status=0)["findings"] == []
