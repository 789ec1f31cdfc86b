"""A leak that fails the gate only under the user's own limits still gets the graphs that show its holder."""

import sys

import pytest

from support.product import Run, Stepleak

JOB = """
import ctypes, sys
shim = ctypes.PyDLL(None)
history = []
for step in range(100):
    history.append(bytes(260))
    if sys.argv[1] == "healthy":
        del history[:-2]
    getattr(shim, "stepleak_trial" if sys.argv[1] == "trials" else "stepleak_step")()
"""
TIGHT = "100,100,65536"


def track(stepleak: Stepleak, mode: str, limits: str | None) -> Run:
    return stepleak.preload(sys.executable, "-c", JOB, mode, env={"STEPLEAK_GROWTH_LIMITS": limits})


def count_graphs(run: Run) -> int:
    (process,) = run.processes()
    return len({part.number() for part in process.payloads("graph")})


@pytest.mark.parametrize(("mode", "limit"), [("steps", "100B/step"), ("trials", "100B/trial")])
def test_a_small_leak_has_its_holder_under_a_tight_limit(stepleak: Stepleak, mode: str, limit: str) -> None:
    report = track(stepleak, mode, TIGHT).check("--max-growth", limit, status=1)
    (finding,) = [finding for finding in report["findings"] if finding["gating"]]
    assert (finding["holder"] or {}).get("path", [])[:1] == ["__main__.history"]


def test_a_healthy_job_is_not_paused_for_a_tight_limit(stepleak: Stepleak) -> None:
    assert count_graphs(track(stepleak, "healthy", TIGHT)) == 0


@pytest.mark.parametrize("limits", [None, "9999999999999999999,999999,999999"])
def test_default_and_looser_limits_leave_a_small_leak_alone(stepleak: Stepleak, limits: str | None) -> None:
    assert count_graphs(track(stepleak, "steps", limits)) == 0


@pytest.mark.parametrize("limits", ["100", "100,100", "100,100,100,100", "100,-1,100", "100B,100,100"])
def test_malformed_limits_are_ignored_with_a_warning(stepleak: Stepleak, limits: str) -> None:
    run = track(stepleak, "steps", limits)
    assert f"ignoring STEPLEAK_GROWTH_LIMITS={limits}" in run.job.stderr
    assert count_graphs(run) == 0
