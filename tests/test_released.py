"""A real dump, baseline and configuration of each format version, in released/VERSION/. They never change."""

from pathlib import Path

import pytest

from support.product import Run

FOLDERS = sorted(Path(__file__).parent.glob("released/[0-9]*"))
NO_CONFIG = ("--config", "/dev/null")


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def test_the_dump_opens_whole(folder):
    run = Run(None, folder / "dump")
    report = run.check(*NO_CONFIG, status=1)
    [process], [finding] = report["processes"], report["findings"]
    assert (process["steps"], process["complete"], report["gaps"]) == (40, True, [])
    assert finding["bytes_per_unit"] == pytest.approx(8192, rel=0.02)
    assert finding["sites"][0]["frames"][0]["line"] == 8
    assert "history" in finding["holder"]["path"][0]
    assert run.diff("mark:warm", "step:20")["bytes"] == pytest.approx(10 * 8192, rel=0.02)


def test_the_baseline_still_excuses_the_leak(folder):
    report = Run(None, folder / "dump").check(*NO_CONFIG, "--baseline", folder / "baseline.json", status=0)
    assert [finding["gating"] for finding in report["findings"]] == [False]


def test_the_configuration_still_suppresses_it(folder):
    report = Run(None, folder / "dump").check("--config", folder / "stepleak.toml", status=0)
    assert "Kept for a plot" in str(report["findings"])
