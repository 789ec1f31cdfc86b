"""Each supported PyTorch, and the offsets of each CPython. `-rs` says which jobs cannot run where."""

import json

import pytest

from support.programs import ROOT, TORCH_RELEASES, execute
from support.scoring import misses

pytestmark = pytest.mark.slow

FOLDER = ROOT / "tests/workloads"
CASES = {case["name"]: case for case in json.loads((FOLDER / "expected.json").read_text())}
HEALTHY = (
    *(
        "lost_dtensor_specs_fixed",
        "cached_sharded_model_fixed",
        "fabric_cycle_empty",
        "progressive_unfreezing",
    ),
    *(
        "sharded_table_lookup",
        "micro_batch_accumulation",
        "periodic_checkpoint_and_eval",
        "classifier_loss_curve",
    ),
    *(
        "lightning_cross_validation",
        "image_loader_epochs",
        "manual_gradient_averaging",
        "images_of_many_sizes",
    ),
)
LEAKING = (
    *("regression_running_average", "feature_distillation", "positional_encoder_sweep"),
    *("gradient_telemetry", "sentence_embedding_extraction"),
)
# PyTorch itself leaks there.
NOT_HEALTHY = {("cached_sharded_model_fixed", "torch-2.6"), ("lost_dtensor_specs_fixed", "torch-2.10")}


@pytest.mark.parametrize(
    ("name", "release"),
    [(name, one) for one in TORCH_RELEASES for name in HEALTHY + LEAKING if (name, one) not in NOT_HEALTHY],
)
def test_a_job_gets_the_same_answer_on_each_pytorch(stepleak, python_for, name, release):
    case = CASES[name]
    job = (python_for(release), FOLDER / case["file"], *case.get("args", ()))
    run = stepleak.run(*job, flags=["-q"], status=None)
    if run.job.returncode != 0 and not case["leaks"]:
        bare = execute(*job, status=None, cwd=stepleak.folder)
        if bare.returncode != 0:
            pytest.skip(f"{name} does not run on {release}: {bare.stderr.strip().splitlines()[-1]}")
    assert run.job.returncode == 0, run.job.stderr
    status = int(case["leaks"])
    # How much a job keeps, and under which frames, depends on the release.
    assert [
        miss for miss in misses(case, status, run.check(status=status)) if miss[0] not in ("rate", "cause")
    ] == []


def test_the_offsets_are_those_of_the_headers():
    generated = execute(ROOT / "scripts/python_layouts.py", timeout=3600).stdout
    assert generated == (ROOT / "shim/cpython/layouts.hpp").read_text()
