"""What a finding says is kept, how often, and what to do about it."""

from pathlib import Path

import pytest

from support.findings import held_by

JOBS = Path(__file__).parent / "holders"


@pytest.fixture(scope="module")
def uneven_report(module_stepleak, python_for):
    return module_stepleak.run(python_for("torch-2.10"), JOBS / "uneven_job.py").check(status=1)


def test_a_periodic_leak_is_given_its_period(uneven_report):
    assert held_by(uneven_report, "__main__.reports")["summary"].endswith("every 25 steps")


def test_tensors_that_are_replaced_are_not_counted_as_gained(uneven_report):
    assert held_by(uneven_report, "__main__.averages")["summary"].startswith("Tensors pin autograd graphs")
    joined = held_by(uneven_report, "__main__.joined")
    assert joined["summary"] == "One Tensor keeps more memory in each step"
    assert "concatenating" in joined["advice"]


def test_a_gradient_that_is_never_cleared_is_named(uneven_report):
    finding = held_by(uneven_report, "__main__.table")
    assert ".grad" in finding["holder"]["detail"]
    assert "zero_grad()" in finding["advice"]


PROFILED_JOB = """
import torch
model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(10)))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
    for _ in range(60):
        model(torch.ones(8)).sum().backward()
        optimizer.step()
"""


def test_a_profiler_that_is_left_on_is_named(stepleak, python_for):
    finding = stepleak.run(python_for("torch-2.10"), "-c", PROFILED_JOB).check(status=1)["findings"][0]
    assert "profiler" in finding["summary"]
    assert "schedule" in finding["advice"]


SWEEP_JOB = """
import ctypes
shim, kept = ctypes.PyDLL(None), []
step, trial = shim.stepleak_step, shim.stepleak_trial
class Experiment:
    def __init__(self):
        trial()
        self.data = bytearray(1_000_000)
for _ in range(6):
    kept.append(Experiment())
    for _ in range(10): step()
"""


def test_an_object_made_just_before_its_trial_counts_in_that_trial(stepleak, python_for):
    report = stepleak.run(python_for("3.12"), "-c", SWEEP_JOB).check(status=1)
    assert held_by(report, "__main__.kept")["summary"] == "Keeps 1 Experiment per trial, with 1 bytearray"
