"""Each GPU of a process runs out on its own, so nothing adds or offsets their memory."""

import json

import pytest

from support.dumpwriter import ProcessWriter
from support.scenes import check, gating, leak, line, play

MB = 10**6


@pytest.fixture(params=[1, 2], ids="format {}".format)
def writer(request):
    return ProcessWriter(version=request.param)


def tensors(writer, number, device):
    return line(writer, number, "cuda_tensor", device=device)


@pytest.mark.parametrize(("shrinking_device", "status"), [(0, 3), (1, 1)])
def test_only_a_loss_on_the_same_device_offsets_growth(writer, tmp_path, shrinking_device, status):
    sites = {
        tensors(writer, 7, 0): leak(MB),
        tensors(writer, 3, shrinking_device): lambda step: leak(MB)(1000 - step),
    }
    report = check(play(writer, sites).end().save(tmp_path), status=status)
    assert gating(report) == [(7, "step", pytest.approx(MB))] * (status == 1)


def test_a_model_that_reaches_one_device_after_another_is_no_leak(writer, tmp_path):
    sites = {
        tensors(writer, 7, device): lambda step, device=device: (MB, 1) if step > 6 * device else (0, 0)
        for device in range(16)
    }
    assert check(play(writer, sites).end().save(tmp_path), status=0)["findings"] == []


def test_each_device_has_its_own_peak_and_ceiling(writer, tmp_path, stepleak):
    live = {tensors(writer, 7, device): (size * MB, 1) for device, size in enumerate((60, 50))}
    writer.snapshot(live)
    if writer.version == 1:
        writer.peak("cuda_tensor", 110 * MB, live)
    else:
        for device, (site, counters) in enumerate(live.items()):
            writer.peak("cuda_tensor", counters[0], {site: counters}, device=device)
    dump = play(writer, {}).end().save(tmp_path / "dump")

    (process,) = json.loads(stepleak("peak", dump, "--format", "json").stdout)["processes"]
    assert [(peak.get("device"), peak["bytes"]) for peak in process["peaks"]] == [(0, 60 * MB), (1, 50 * MB)]
    assert "50.0 MB of CUDA tensors on GPU 1" in stepleak("peak", dump).stdout

    config = tmp_path / "stepleak.toml"
    config.write_text('domain.cuda_tensor.max-peak = "80MB"')
    check(dump, "--config", config, status=0)
    config.write_text('domain.cuda_tensor.max-peak = "55MB"')
    assert check(dump, "--config", config, status=1)["findings"][0]["peak"]["bytes"] == 60 * MB


def test_the_overall_ceiling_sees_all_devices_together_inside_a_step(writer, tmp_path):
    live = {tensors(writer, 7, device): (60 * MB, 1) for device in (0, 1)}
    if writer.version == 1:
        writer.peak("cuda_tensor", 120 * MB, live)
    else:
        writer.record("domain_peak", 120 * MB)
    dump = play(writer, {}).end().save(tmp_path / "dump")
    (tmp_path / "stepleak.toml").write_text('max-peak = "100MB"')
    (finding,) = check(dump, "--config", tmp_path / "stepleak.toml", status=1)["findings"]
    assert finding["peak"]["bytes"] == 120 * MB
