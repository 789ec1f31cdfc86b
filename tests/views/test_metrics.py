"""`watch --metrics`, and the manual's alert rules, as Prometheus reads them."""

import json
import os
import re
import sys

import pytest

from support import samples, scenes
from support.programs import ROOT, execute


@pytest.fixture
def metrics(stepleak, tmp_path):
    def written(*writers):
        for writer in writers:
            writer.save(tmp_path / "dump")
        stepleak("watch", "dump", "--once", "--metrics", "job.prom")
        return (tmp_path / "job.prom").read_text()

    return written


def promtool(*arguments, **options):
    """scripts/setup puts it beside the interpreter."""
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    return execute("env", "promtool", *arguments, env={"PATH": path}, **options)


def series_of(text):
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def values(text, name):
    return [
        float(value) for series, value in series_of(text).items() if series.startswith(f"stepleak_{name}{{")
    ]


def test_a_leak_has_its_rate_and_the_time_that_is_left(metrics):
    text = metrics(samples.training().end())
    assert values(text, "leaks") == values(text, "can_judge") == [1]
    assert (values(text, "resource_bytes"), values(text, "resource_limit_bytes")) == ([23e6], [120e6])
    assert values(text, "leak_growth_bytes") == [pytest.approx(samples.LEAK_PER_STEP)]
    assert values(text, "resource_full_in_seconds") == [pytest.approx(19.4, rel=0.05)]


def test_a_run_that_is_too_short_says_so(metrics):
    text = metrics(samples.training(steps=5).end())
    assert values(text, "leaks") == values(text, "can_judge") == [0]
    assert values(text, "resource_full_in_seconds") == []


def test_labels_are_bounded(metrics):
    hosts = [samples.training(host=f"node{rank}", rank=rank, world_size=101).end() for rank in range(100)]
    leaks = scenes.job({line: scenes.leak(10**5 * line) for line in range(1, 30)}, rank=100, world_size=101)
    text = metrics(*hosts, leaks.end())
    assert (len(values(text, "resource_bytes")), len(values(text, "leak_growth_bytes"))) == (64, 10)
    assert values(text, "leaks")[0] > 10


def test_the_file_is_replaced_and_never_rewritten(metrics, tmp_path):
    (tmp_path / "job.prom").write_text("old")
    with open(tmp_path / "job.prom") as reader:
        assert "stepleak_leaks" in metrics(samples.training().end())
        assert reader.read() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dump", "job.prom"]


def test_a_file_that_cannot_be_written_is_an_error(stepleak, tmp_path):
    samples.training().end().save(tmp_path / "dump")
    assert "missing/job.prom" in stepleak("watch", "dump", "--metrics", "missing/job.prom", status=2).stderr


def test_promtool_accepts_hostile_names(metrics):
    text = metrics(samples.training(name=samples.HOSTILE, file='a"\\.py', host='"}\\n x 1').end())
    assert promtool("check", "metrics", input=text).stderr == ""
    assert values(text, "leaks") == [1]


@pytest.mark.parametrize("leak", [0, samples.LEAK_PER_STEP])
def test_promtool_fires_the_manuals_alerts_for_a_leak_alone(metrics, tmp_path, leak):
    (rules,) = re.findall(r"```yaml\n(groups:.*?)```", (ROOT / "docs/views.md").read_text(), re.DOTALL)
    (tmp_path / "rules.yml").write_text(rules)
    running = re.sub(r"(?m)^(stepleak_running.*) 0$", r"\1 1", metrics(samples.training(leak=leak).end()))
    firing = [{"value": 1, "labels": f'{{alertname="{name}"}}'} for name in ("JobLeaks", "JobRunsOutSoon")]
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m"}
    test = {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": f"{value}+0x30"} for name, value in series_of(running).items()
        ],
        "promql_expr_test": [check | {"exp_samples": firing if leak else []}],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    assert "SUCCESS" in promtool("test", "rules", "test.yml", cwd=tmp_path).stdout
