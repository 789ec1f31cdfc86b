"""Attaching to jobs on a real GPU."""

import sys

import pytest

from support.attaching import FOLDER, attach_in_mid_run
from support.programs import execute
from support.scoring import innermost_line

pytestmark = pytest.mark.gpu

MIB = 1 << 20


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_two_nccl_ranks_show_their_leaks_and_keep_their_losses(stepleak, allocator):
    launcher = (
        "-m",
        "torch.distributed.run",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    command = (sys.executable, *launcher, "--nproc-per-node=2", FOLDER / "nccl_job.py")
    env = {"PYTHONPATH": FOLDER, "PYTORCH_CUDA_ALLOC_CONF": allocator or None}
    run = attach_in_mid_run(stepleak, *command, env=env)
    print(run.job.output)
    losses = [(stepleak.folder / f"losses{rank}").read_text() for rank in (0, 1)]
    report = run.check(status=1)
    raw, tensors = (finding for finding in report["findings"] if finding["gating"])
    assert (raw["ranks"], raw["sites"][0]["domain"], raw["bytes_per_unit"]) == (
        [1],
        "cuda",
        pytest.approx(2 * MIB, rel=0.02),
    )
    assert (tensors["ranks"], tensors["sites"][0]["domain"]) == ([0], "cuda_tensor")
    assert tensors["bytes_per_unit"] == pytest.approx(MIB, rel=0.02)
    assert tensors["holder"]["name"] == "outputs" and tensors["holder"]["bytes"] == pytest.approx(
        700 * MIB, rel=0.1
    )
    assert [innermost_line(finding["sites"][0], "nccl_job.py") for finding in (raw, tensors)] == [31, 22]
    assert not report["gaps"]
    execute(*command, env=env, cwd=stepleak.folder)
    assert losses == [(stepleak.folder / f"losses{rank}").read_text() for rank in (0, 1)]


@pytest.mark.parametrize("library", ["jax", "cupy"])
def test_arrays_in_a_pool_from_before_are_followed(stepleak, library):
    env = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.1"}
    run = attach_in_mid_run(stepleak, sys.executable, FOLDER / "pool_job.py", library, env=env)
    print(run.job.output)
    finding = run.check(status=1)["findings"][0]
    assert (finding["resource"], finding["sites"][0]["domain"]) == ("device_memory", library)
    assert finding["holder"]["name"] == "history"
    assert finding["holder"]["bytes"] == pytest.approx(525 * 4 * MIB, rel=0.2)
