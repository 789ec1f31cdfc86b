"""What `peak` says that tensors are for."""

import json
import sys

import pytest

from support import peaks, samples
from support.cuda import MIB
from support.dumpwriter import ProcessWriter
from support.programs import ROOT

GPT_WEIGHTS = 4 * (2 * 4096 * 256 + 4096 + 4 * (12 * 256 * 256 + 13 * 256))


@pytest.fixture(scope="module")
def python(python_for):
    return python_for("torch-2.10")


@pytest.mark.parametrize("way", ["plain", "autocast", "checkpointing", "fsdp"])
def test_parts_agree_with_pytorchs_own_tracker(stepleak, python, way):
    assert max(peaks.errors_against_tracker(stepleak, python, way).values()) < 0.05


def test_ddps_buckets_are_gradients(stepleak, python):
    dump = stepleak.run(*peaks.parts_job(python, "ddp"), env=peaks.LOOPBACK).dump
    composition = peaks.peak_of(dump)["composition"]
    assert composition["parts"]["parameters"] == pytest.approx(GPT_WEIGHTS, rel=0.01)
    assert {"part": "gradients", "what": "in DDP's buckets", "bytes": GPT_WEIGHTS} in composition["details"]
    assert composition["parts"]["other"] < GPT_WEIGHTS / 100


def test_repeated_layers_are_folded_and_what_lasts_has_its_holder(stepleak, python):
    dump = stepleak.run(python, ROOT / "tests/peaks/edited_job.py", "clones").dump
    composition = peaks.peak_of(dump)["composition"]
    weights = 4 * (24 * 257 * 256 + 60_000 * 256)
    assert composition["parts"]["parameters"] == pytest.approx(weights, rel=0.01)
    assert composition["holders"][0]["path"][0] == "__main__.best_weights"
    assert composition["holders"][0]["bytes"] == pytest.approx(weights, rel=0.01)
    modules = {module["name"]: module["bytes"] for module in composition["modules"]}
    assert modules["encoder"] == modules["encoder.*"] == pytest.approx(24 * 2048 * 256 * 4, rel=0.05)
    assert "encoder.*.1 (Tanh, 24 of them)" in stepleak("peak", dump).stdout


def test_a_compiled_model_has_its_parts_and_says_that_layers_cannot_be_told(stepleak, python):
    composition = peaks.peak_of(stepleak.run(python, ROOT / "tests/peaks/edited_job.py", "compiled").dump)[
        "composition"
    ]
    assert composition["parts"]["optimizer"] == pytest.approx(2 * 4 * 24 * 257 * 256, rel=0.01)
    assert composition["parts"]["activations"] == pytest.approx(25 * 2048 * 256 * 4, rel=0.05)
    assert len(composition["modules"]) == 1
    assert "under torch.compile" in composition["notes"][0]


def test_what_is_kept_after_the_last_step_is_no_activation(stepleak, python):
    composition = peaks.peak_of(stepleak.run(python, ROOT / "tests/peaks/edited_job.py", "late").dump)[
        "composition"
    ]
    assert composition["parts"]["activations"] == 0
    assert composition["holders"][0] == {"path": ["__main__.features"], "bytes": 100_000_000}


def test_the_input_of_a_call_does_not_last(stepleak, python):
    dump = stepleak.run(python, ROOT / "tests/peaks/edited_job.py", "inference").dump
    assert peaks.peak_of(dump)["composition"]["parts"]["other"] < 100_000


@pytest.mark.parametrize(("way", "rise"), [("together", 400e6), ("apart", 200e6), ("untouched", 0)])
def test_brief_blocks_count_as_the_kernel_counts_them(stepleak, way, rise):
    base, new = (
        stepleak.run(sys.executable, ROOT / "tests/peaks/brief_job.py", one).dump for one in ("none", way)
    )
    memory = json.loads(stepleak("compare", base, new, "-f", "json", status=int(rise > 0)).stdout)[
        "resources"
    ][0]
    assert memory["new"] - memory["base"] == pytest.approx(rise, abs=16e6)


def test_workspaces_are_no_tensors_and_do_not_choose_their_peak(stepleak, fake_gpu):
    process = peaks.peak_of(stepleak.run(*fake_gpu.job("use_workspaces"), env=fake_gpu.env).dump)
    assert (process["composition"]["bytes"], process["composition"]["workspace_bytes"]) == (15 * MIB, 4 * MIB)
    assert [peak["bytes"] for peak in process["peaks"] if peak["domain"] == "cuda_tensor"] == [23 * MIB]


def test_a_peak_inside_a_step_counts_on_top_of_the_account(stepleak, tmp_path):
    process = peaks.peak_of(samples.known_peak().end().save(tmp_path / "dump"))
    (memory,) = process["resources"]
    assert (memory["total"], memory["limit"]) == (85_500_000, 10**9)
    assert memory["parts"] == {
        "parameters": 20_000_000,
        "activations": 60_000_000,
        "other": 500_000,
        "unexplained": 5_000_000,
    }


def test_names_from_the_job_stay_text(stepleak, tmp_path):
    dump = samples.known_peak(name=samples.HOSTILE).end().save(tmp_path / "dump")
    text = stepleak("peak", dump).stdout
    assert "</script>" in text and not {"\x1b", "\r", "\u202e"} & set(text)


def test_a_dump_without_a_census_says_what_it_cannot_tell(stepleak, tmp_path):
    dump = samples.training().end().save(tmp_path / "dump")
    assert "by their stacks and ages alone" in peaks.peak_of(dump)["composition"]["notes"][0]


def test_an_out_of_memory_offers_only_remedies_that_free_enough(stepleak, tmp_path):
    writer = ProcessWriter(cuda_backend="hooks")
    call = ("_call_impl", "/site-packages/torch/nn/modules/module.py", 1)
    weights, state = (writer.site("cuda_tensor", ("build", "train.py", line), device=0) for line in (3, 4))
    forward = writer.site("cuda_tensor", ("forward", "train.py", 8), call, device=0)
    writer.snapshot(
        {weights: (100 * MIB, 8), state: (200 * MIB, 16), forward: (640 * MIB, 8)}, "out_of_memory"
    )
    roles = (weights, 100 * MIB, 0, 0, 0, 0, 0, state, 0, 0, 200 * MIB, 0, 0, 0)
    writer.record("array_census", 1, forward, 0, 2, *roles, forward, MIB, "Net", "layers.*.mlp", "Mlp", 8)
    writer.record("out_of_memory", 1, 1, 1, forward, 400 * MIB, 940 * MIB, 0, 0, 60 * MIB, 1000 * MIB, 0)
    dump = writer.end(1).save(tmp_path / "dump")
    failure = json.loads(stepleak("report", dump, "-f", "json").stdout)["processes"][0]["memory"][
        "out_of_memory"
    ]
    assert [(remedy["kind"], remedy["frees"] / MIB) for remedy in failure["remedies"]] == [
        ("checkpointing", 560),
        ("smaller_batch", 520),
    ]
    assert "checkpointing each of layers.* frees" in " ".join(stepleak("report", dump).stdout.split())
