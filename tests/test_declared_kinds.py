"""Pools, resources and step kinds that the analyzer knows only from the dump."""

import csv
import io

import pytest

from support.dumpwriter import ProcessWriter
from support.scenes import check, flat, gating, leak, line, play

MB = 10**6


@pytest.fixture
def service(tmp_path):
    """It keeps 1 MB of its own pool in each of 100 requests."""
    writer = ProcessWriter().declare_steps("request", words="requests")
    writer.declare_pool("jax", memory_words="JAX memory", block_words="JAX arrays")
    sites = {line(writer, 7, "jax", device=1): leak(MB), line(writer, 8): flat}
    return play(writer, sites, boundary="request").end().save(tmp_path / "dump")


def test_they_are_judged_and_named_like_the_built_in_ones(service, stepleak):
    report = check(service, status=1)
    [process], [finding] = report["processes"], report["findings"]
    assert (process["steps"], process["step_boundary"], report["gaps"]) == (100, "requests", [])
    assert (finding["domains"], finding["sites"][0]["device"]) == (["jax"], 1)
    assert finding["summary"] == "JAX arrays pile up, about 1.0 MB each"
    assert "1.0 MB per step of JAX memory" in stepleak("report", service).stdout
    assert "100 MB of JAX memory on GPU 1" in stepleak("peak", service).stdout
    last_step = list(csv.DictReader(io.StringIO(stepleak("export", service, "-f", "csv").stdout)))[-2]
    assert (last_step["boundary"], last_step["jax"], last_step["heap"]) == ("request", str(100 * MB), "4096")


def test_options_and_configurations_take_their_names(service, stepleak, tmp_path):
    config = tmp_path / "stepleak.toml"
    config.write_text('domain.jax.max-growth = "2MB/step"')
    check(service, "--config", config, "--steps", "request", status=0)
    assert "did you mean 'request'?" in stepleak("check", service, "--steps", "reqest", status=2).stderr
    config.write_text('domain.jaxx.max-growth = "2MB/step"')
    assert "did you mean 'jax'?" in stepleak("check", service, "--config", config, status=2).stderr


@pytest.mark.parametrize(
    ("priority", "requests", "chosen"),
    [(350, 30, "requests"), (250, 30, "optimizer updates"), (350, 5, "optimizer updates")],
)
def test_the_highest_kind_with_enough_steps_counts(tmp_path, priority, requests, chosen):
    writer = ProcessWriter().declare_steps("request", priority=priority, words="requests")
    for step in range(40):
        writer.snapshot({})
        if step < requests:
            writer.snapshot({}, "request")
    assert check(writer.end().save(tmp_path), status=0)["processes"][0]["step_boundary"] == chosen


@pytest.mark.parametrize("rate", [0, MB])
def test_what_a_newer_shim_declares_is_judged_and_is_no_damage(tmp_path, rate):
    writer = ProcessWriter().declare_pool("store", contents=77).declare_steps("cell", role=77)
    site = writer.site("store", ("put", "train.py", 7), resource="shared_memory")
    report = check(
        play(writer, {site: leak(rate)}, boundary="cell").end().save(tmp_path), status=int(rate > 0)
    )
    assert (gating(report), report["gaps"]) == ([(7, "step", MB)] if rate else [], [])


@pytest.mark.parametrize("rate", [0, MB])
def test_an_unknown_domain_of_format_1_is_judged_and_is_no_damage(tmp_path, rate):
    writer = ProcessWriter(version=1)
    report = check(play(writer, {line(writer, 7, 9): leak(rate)}).end().save(tmp_path), status=int(rate > 0))
    assert [finding["domains"] for finding in report["findings"]] == ([["domain_9"]] if rate else [])
    assert report["gaps"] == []
