"""What the interpreter keeps for a signal or a fork has a holder that says so."""

from pathlib import Path

import pytest

from support.findings import held_by

JOBS = Path(__file__).parent / "holders"


@pytest.fixture(scope="module")
def report(module_stepleak, every_python):
    return module_stepleak.run(every_python, JOBS / "handlers_job.py").check(status=1)


@pytest.mark.parametrize("name", [".SIGTERM", ".SIGUSR1"])
def test_each_signals_chain_of_handlers_is_a_finding(report, name):
    finding = held_by(report, name)
    assert finding["holder"]["kind"] == "python"
    assert finding["holder"]["path"][:2] == ["signal handlers", name]
    assert finding["bytes_per_unit"] == pytest.approx(1_000_000, rel=0.05)
    assert finding["advice"].startswith("put the previous handler back")


def test_fork_handlers_are_named(report):
    holder = held_by(report, "Exporter")["holder"]
    assert (holder["kind"], holder["path"][0]) == ("python", "fork handlers")
    assert "os.register_at_fork()" in holder["detail"]


def test_a_few_small_blocks_that_keep_objects_are_a_native_holder(report):
    holder = held_by(report, "Auditor")["holder"]
    assert holder["kind"] == "native"
    assert not holder["detail"].startswith(";")


UNDISTURBED_JOB = """
import _signal, ctypes, signal, sys
snapshot, calls = ctypes.PyDLL(None).stepleak_snapshot, []
def handle(*_): calls.append("handler")
signal.signal(signal.SIGUSR1, handle)
_signal.SIGNONSENSE = 1000
before = sys.getrefcount(handle)
snapshot(b"original")
for _signal.getsignal in (calls.append, lambda number: calls.append(number), _signal.alarm):
    snapshot(b"replaced")
signal.raise_signal(signal.SIGUSR1)
print(sys.getrefcount(handle) - before, signal.alarm(0), calls)
"""


def test_reading_the_signal_handlers_leaves_them_alone_and_calls_nothing_of_the_jobs(stepleak, every_python):
    run = stepleak.preload(every_python, "-c", UNDISTURBED_JOB)
    assert run.job.stdout == "0 0 ['handler']\n"
    (process,) = run.processes()
    assert len({fields.number() for fields in process.payloads("graph")}) >= 4


SAVING_JOB = """
import signal, torch
def main():
    model = torch.nn.Linear(300, 300)
    signal.signal(signal.SIGTERM, lambda *_: model.state_dict())
main()
import ctypes; ctypes.PyDLL(None).stepleak_step()
"""


def test_a_model_that_the_users_handler_holds_at_exit_is_not_laid_to_a_library(stepleak, python_for):
    run = stepleak.run(python_for("torch-2.6"), "-c", SAVING_JOB)
    assert "signal handlers -> .SIGTERM" in stepleak("why", run.dump, "Linear").stdout
    assert not [note for note in run.report()["notes"] if "only a library" in note]


SET_ONCE_JOB = """
import atexit, ctypes, os, signal, weakref
class Sampler:
    def __init__(self, register):
        self.samples = []
        register(self.flush)
    def flush(self, *_): pass
first = weakref.ref(Sampler(lambda handler: signal.signal(signal.SIGUSR1, handler)))
second = weakref.ref(Sampler(lambda handler: os.register_at_fork(before=handler)))
third = weakref.ref(Sampler(atexit.register))
for _ in range(60):
    first().samples.append(bytearray(50_000))
    second().samples.append(bytearray(50_000))
    third().samples.append(bytearray(50_000))
    ctypes.PyDLL(None).stepleak_step()
"""


def test_a_handler_that_is_set_once_is_not_blamed_for_what_its_object_gains(stepleak, every_python):
    report = stepleak.run(every_python, "-c", SET_ONCE_JOB).check(status=1)
    for root in ("signal handlers", "fork handlers", "atexit"):
        assert held_by(report, root)["advice"].startswith("stop adding to Sampler.samples,")
