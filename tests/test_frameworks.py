"""JAX, Keras, TensorFlow, Arrow, Ray and notebooks, each in its current release and in one of 2024."""

import json
from pathlib import Path

import pytest

from support.product import EXECUTABLE
from support.programs import ROOT, execute
from support.scoring import misses

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "workloads/frameworks"
JOBS = Path(__file__).parent / "frameworks"
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture(params=["current", "2024"])
def year(request):
    return request.param


@pytest.fixture
def python_with(year, python_for):
    return lambda env: python_for(env if year == "current" else f"{env}-{year}")


def skip_without_a_network_of_its_own():
    if execute("unshare", "-n", "true", status=None).returncode != 0:
        pytest.skip("Ray is only started in a network namespace of its own")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_workload(stepleak, python_with, year, case):
    case = {key: value for key, value in (case | case.get(f"in_{year}", {})).items() if value is not None}
    if case["name"].startswith("ray"):
        skip_without_a_network_of_its_own()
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
            "Keeps 2 ArrayImpl (several shapes, the largest float32 [256, 128] on cpu)",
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


@pytest.mark.parametrize("loop", ["ahead_of_time", "mapped", "sharded", "eager_optax", "rare"])
def test_each_way_to_run_jax_has_its_steps_and_arrays(stepleak, python_with, loop):
    report = stepleak.run(python_with("frameworks"), JOBS / "jax_loops.py", loop).check(status=1)
    assert report["processes"][0]["steps"] == (3000 if loop == "rare" else 60)
    finding = report["findings"][0]
    assert finding["holder"]["name"] == "kept"
    array = next(one for one in finding["objects"] if "dtype" in one)
    assert (array["dtype"], array["device"]) == ("float32", "cpu")
    if loop == "sharded":
        assert "[128, 128] on cpu, P(data, model) on a mesh of 2x2, local shard 16.4 kB" in finding["summary"]


def test_a_kept_eager_tensor_has_its_shape(stepleak, python_with):
    script = """if True:
        import tensorflow as tf
        double = tf.function(lambda x: 2 * x, autograph=False)
        kept = [double(tf.ones((3, 70_000), tf.int16)) for _ in range(60)]
    """
    finding = stepleak.run(python_with("frameworks"), "-c", script).check(status=1)["findings"][0]
    assert finding["summary"].startswith("Keeps 1 EagerTensor (int16 [3, 70000] on cpu) per step")


@pytest.mark.parametrize("mode", ["many", "long", "longer", "chat", "keep"])
def test_a_key_value_cache_fails_only_if_it_outlives_generate(stepleak, python_for, mode):
    run = stepleak.run(python_for("trainers"), JOBS / "generate_replies.py", mode)
    findings = run.check(status=int(mode == "keep"))["findings"]
    if mode == "keep":
        assert findings[0]["holder"]["name"] == "sessions"
    if mode == "long":
        assert findings[0]["summary"] == "generate()'s key-value cache is still filling"


@pytest.mark.parametrize("mode", ["keep", "drop"])
def test_a_job_on_a_cluster_that_is_already_up_is_judged(stepleak, python_with, tmp_path, mode):
    skip_without_a_network_of_its_own()
    job = (python_with("clusters"), JOBS / "ray_running_cluster.py", EXECUTABLE, mode)
    execute(*job, cwd=tmp_path, env={"PYTHONPATH": ROOT / "benchmarks"})
    report = json.loads(
        stepleak("check", tmp_path / "dump", "--format", "json", status=int(mode == "keep")).stdout
    )
    holders = [finding["holder"]["name"] for finding in report["findings"] if finding["gating"]]
    assert holders == (["Scorer.scores"] if mode == "keep" else [])
