"""Each rule's advice is given for its leak, and the job passes once that advice is taken.

The rules for tee, cycle, queues and logging are in test_first_answer.py. Those for other libraries are in the
corpus of test_workloads.py, where a case has `advice` and a `fix`.
"""

from pathlib import Path

import pytest

JOBS = Path(__file__).parent / "workloads/remedies"

# For each job, the words of the advice that name each of its remedies.
PLAIN = {
    "unbounded_cache": {"clear": "call features.cache_clear()", "maxsize": "give it a small maxsize"},
    "vast_cache": {"clear": "call embedding.cache_clear()", "maxsize": "give it a small maxsize"},
    "exit_handlers": {
        "unregister": "atexit.unregister()",
        "function": "a function that does not refer to it",
    },
    "signal_handlers": {"restore": "put the previous handler back"},
    "fork_handlers": {"one": "one function for all objects", "weak": "refers to the object weakly"},
    "children": {"join": "end the processes that this line starts, and join() them"},
    "threads": {"join": "let the threads that this line starts end"},
    "native_threads": {"join": "join or detach them", "detach": "join or detach them"},
    "kept_exceptions": {"text": "keep the exception's text", "traceback": "set its __traceback__ to None"},
    "suspended_generators": {"close": "close() or drop it"},
    "default_argument": {"none": "make the default None"},
    "unread_process_queue": {"read": "have something read results"},
    "waiting_tasks": {"result": "wait for an earlier task's result()"},
    "finalizers": {"function": "give weakref.finalize() a function"},
    "waiting_coroutines": {"timeout": "give it a timeout with asyncio.wait_for()"},
}
TORCH = {
    "profiler": {"schedule": "give it a schedule"},
    "unused_collectives": {"wait": "call wait() on the result"},
    "gradient_cycles": {"grad": "use torch.autograd.grad()", "none": "set the leaf's .grad to None"},
    "autocast": {"inside": "enter it in each step"},
    "forward_hooks": {"remove": "call remove() on the handle that registering returns"},
    "accumulator_hooks": {"remove": "call remove() on the handle that registering returns"},
    "parameter_groups": {"own": "give short-lived parameters an optimizer of their own"},
    "native_hooks": {"remove": "call remove() on the hook's handle"},
    "tracing": {"once": "trace or script the model once"},
    "process_groups": {"destroy": "dist.destroy_process_group(group)"},
    "sparse_gradient": {"zero": "call zero_grad() in each step"},
    "autograd_graphs": {"detach": "keep tensor.detach() or tensor.item() in losses"},
    "tensor_views": {"clone": "keep view.clone()", "table": "one tensor that is made up front"},
}
FRAMEWORKS = {
    "recompilation": {"array": "pass what changes as an array"},
    "retracing": {"tensor": "pass tensors and not Python numbers"},
    "keras_models": {"clear": "call keras.backend.clear_session()"},
    "cell_outputs": {"semicolon": "end the cell with `;`"},
}


def assert_remedies_work(stepleak, job, remedies):
    advice = stepleak.run(*job).check(status=1)["findings"][0]["advice"]
    for remedy, words in remedies.items():
        assert words in advice
        assert stepleak.run(*job, remedy).check(status=0)["gaps"] == []


@pytest.mark.parametrize("job", PLAIN)
def test_a_remedy_in_plain_python_works(stepleak, python_for, job):
    assert_remedies_work(stepleak, (python_for("3.12"), JOBS / "plain_job.py", job), PLAIN[job])


def test_a_copy_lets_the_base_of_a_numpy_view_go(stepleak, python_for):
    job = (python_for("torch-2.10"), JOBS / "plain_job.py", "array_views")
    assert_remedies_work(stepleak, job, {"copy": "keep view.copy()"})


@pytest.mark.slow
@pytest.mark.parametrize("job", TORCH)
def test_a_remedy_in_pytorch_works(stepleak, python_for, job):
    assert_remedies_work(stepleak, (python_for("torch-2.10"), JOBS / "torch_job.py", job), TORCH[job])


@pytest.mark.slow
@pytest.mark.parametrize("job", FRAMEWORKS)
def test_a_remedy_in_another_framework_works(stepleak, python_for, job):
    assert_remedies_work(stepleak, (python_for("frameworks"), JOBS / "plain_job.py", job), FRAMEWORKS[job])


def test_communicators_are_to_be_ended(stepleak, fake_gpu):
    report = stepleak.run(*fake_gpu.job("leak_communicators"), env=fake_gpu.env).check(status=1)
    assert "or end it with" in report["findings"][0]["advice"]
    assert (
        stepleak.run(*fake_gpu.job("replace_communicators"), env=fake_gpu.env).check(status=0)["gaps"] == []
    )
