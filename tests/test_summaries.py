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


@pytest.fixture(scope="module")
def indirect_report(module_stepleak, every_python):
    return module_stepleak.run(every_python, JOBS / "indirect_job.py").check(status=1)


@pytest.mark.parametrize("variable", ["span", "handler", "pair", "record"])
def test_every_link_of_a_chain_is_counted(indirect_report, variable):
    finding = held_by(indirect_report, f"__main__.{variable}")
    assert finding["summary"] == "Keeps 1 bytes object per step"
    assert finding["advice"].startswith("cut the chain")


@pytest.mark.parametrize(("function", "field"), [("smooth", ".__defaults__"), ("count", ".__kwdefaults__")])
def test_a_default_argument_is_named(indirect_report, function, field):
    holder = held_by(indirect_report, f"__main__.{function}")["holder"]
    assert holder["path"][1] == field
    assert "default argument" in holder["detail"]


def test_a_global_is_preferred_to_the_state_of_a_c_module(indirect_report):
    assert held_by(indirect_report, "class Record")["holder"]["path"][0].endswith(".dispatch_table")


def test_a_named_logger_is_reached_from_the_logging_module(indirect_report):
    assert held_by(indirect_report, ".filters")["holder"]["path"][:2] == ["logging.Logger", ".manager"]


TRIALS_JOB = """
import ctypes, threading
shim, never = ctypes.PyDLL(None), threading.Event()
step, trial = shim.stepleak_step, shim.stepleak_trial
class Student:
    def __init__(self, teacher):
        self.teacher, self.weights = teacher, bytearray(1_000_000)
class Monitor:
    def __init__(self):
        self.samples = bytearray(1_000_000)
        threading.Thread(target=self.watch, daemon=True).start()
    def watch(self):
        never.wait()
student = None
for _ in range(6):
    trial()
    student = Student(student)
    Monitor()
    for _ in range(10): step()
"""


def test_the_advice_fits_trials_that_are_chained_or_still_run(stepleak, python_for):
    report = stepleak.run(python_for("3.12"), "-c", TRIALS_JOB).check(status=1)
    assert held_by(report, "__main__.student")["advice"].startswith("cut the chain")
    assert held_by(report, "Monitor")["advice"].startswith("let the threads that run this function end")


SPARSE_JOB = """
import torch
table = torch.nn.Embedding(50000, 32, sparse=True)
optimizer = torch.optim.SGD(table.parameters(), lr=0.01)
for _ in range(100):
    table(torch.randint(50000, (256,))).pow(2).mean().backward()
    optimizer.step()
"""


def test_a_sparse_gradient_is_followed_through_parts_with_no_site(stepleak, python_for):
    report = stepleak.run(python_for("torch-2.10"), "-c", SPARSE_JOB).check(status=1)
    assert "zero_grad()" in held_by(report, "__main__.table")["advice"]


TEXT_JOB = """
import ctypes
step = ctypes.PyDLL(None).stepleak_step
for number in range(300):
    if number % 5 == 0: text = "x" * 20_000 * number
    step()
"""


def test_a_buffer_that_grows_in_leaps_is_one_object(stepleak, python_for):
    report = stepleak.run(python_for("3.12"), "-c", TEXT_JOB).check(status=1)
    assert held_by(report, "__main__.text")["summary"] == "One str keeps more memory in each step"


AUTOCAST_JOB = """
import torch
model = torch.nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
with torch.autocast("cpu"):
    for _ in range(60):
        model(torch.ones(64, 64, requires_grad=True)).sum().backward()
        optimizer.step()
"""


def test_the_cache_of_an_autocast_block_round_the_loop_is_named(stepleak, python_for):
    finding = stepleak.run(python_for("torch-2.10"), "-c", AUTOCAST_JOB).check(status=1)["findings"][0]
    assert "autocast" in finding["advice"]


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


LOCAL_CHAIN_JOB = """
import ctypes, signal
shim = ctypes.PyDLL(None)
def run_trial():
    weights, previous = bytearray(1_000_000), signal.getsignal(signal.SIGTERM)
    def save(*_): return weights, previous
    signal.signal(signal.SIGTERM, save)
    shim.stepleak_trial()
    for _ in range(8): shim.stepleak_step()
for _ in range(6): run_trial()
"""


def test_a_short_chain_of_closures_in_a_local_is_a_chain(stepleak, python_for):
    report = stepleak.run(python_for("3.12"), "-c", LOCAL_CHAIN_JOB).check(status=1)
    finding = held_by(report, "variable previous")
    assert finding["advice"].startswith("cut the chain")
    assert "signal handlers" in [path[0] for path in finding["holder"]["other_paths"]]


BUFFERS_JOB = """
import array, ctypes, io, logging, os
step = ctypes.PyDLL(None).stepleak_step
log, samples, slots = logging.Logger("train"), array.array("d"), []
log.addHandler(logging.StreamHandler(io.StringIO()))
for _ in range(100):
    log.info("x" * 22_000)
    samples.extend([0.0] * 2750)
    slots.extend([None] * 2750)
    step()
os._exit(0)
"""


def test_buffers_whose_leaps_become_regular_after_the_graphs_have_holders(stepleak, python_for):
    report = stepleak.run(python_for("3.12"), "-c", BUFFERS_JOB).check(status=1)
    for name in ("samples", "slots"):
        assert held_by(report, f"__main__.{name}")["advice"].startswith(f"stop adding to {name},")
    assert held_by(report, "__main__.log")["advice"].startswith("log keeps these for as long as it lives")


EMBEDDING_JOB = """
import os, torch
model, rows = torch.nn.Linear(384, 384), []
for _ in range(60):
    with torch.no_grad():
        hidden = model(torch.zeros(64, 384))
    rows.append(hidden[0].numpy())
os._exit(0)
"""


def test_views_are_counted_right_while_a_variable_has_the_newest_storage(stepleak, python_for):
    report = stepleak.run(python_for("torch-2.10"), "-c", EMBEDDING_JOB).check(status=1)
    gains = {kept["type"]: kept["per_unit"] for kept in held_by(report, "__main__.rows")["objects"]}
    assert (gains["torch.Tensor"], gains["numpy.ndarray"]) == pytest.approx((1, 1), abs=0.02)


# The form in which pyplot keeps its figures.
FIGURES_JOB = """
import ctypes, sys, types
helpers = sys.modules["helpers"] = types.ModuleType("helpers")
exec("class Gcf: figs = {}", vars(helpers))
for number in range(40):
    helpers.Gcf.figs[number] = bytearray(20_000)
    ctypes.PyDLL(None).stepleak_step()
"""


def test_open_figures_are_to_be_closed(stepleak, python_for):
    report = stepleak.run(python_for("3.12"), "-c", FIGURES_JOB).check(status=1)
    assert "plt.close(" in held_by(report, ".figs")["advice"]


SHARED_HOLDER_JOB = """
import ctypes, os, sys
kept, callbacks = [], []
register = callbacks.append if sys.argv[1] == "list" else lambda call: os.register_at_fork(before=call)
class Worker:
    def __init__(self, data):
        self.data = data
        register(self.restart)
    def restart(self): pass
for _ in range(60):
    kept.append(Worker(bytearray(200_000)))
    Worker(bytes(100_000))
    ctypes.PyDLL(None).stepleak_step()
"""


@pytest.mark.parametrize(("where", "root"), [("list", "__main__.callbacks"), ("fork", "fork handlers")])
def test_what_only_a_second_holder_keeps_is_a_finding_of_its_own(stepleak, python_for, where, root):
    report = stepleak.run(python_for("3.12"), "-c", SHARED_HOLDER_JOB, where).check(status=1)
    assert held_by(report, "__main__.kept")["bytes_per_unit"] == pytest.approx(200_000, rel=0.05)
    assert held_by(report, root)["bytes_per_unit"] == pytest.approx(100_000, rel=0.05)


LATE_LEAK_JOB = """
import ctypes
kept = []
for number in range(200):
    data = bytes(100_000 + number * 50_000 if number < 60 else 100_000)
    if number < 60: scratch = data
    else: kept.append(data)
    del data
    ctypes.PyDLL(None).stepleak_step()
"""


def test_a_buffer_that_grew_earlier_is_not_blamed_for_its_lines_leak(stepleak, python_for):
    report = stepleak.run(python_for("3.12"), "-c", LATE_LEAK_JOB).check(status=1)
    assert not [f for f in report["findings"] if "__main__.scratch" in f["holder"]["path"]]
