"""The real driver, PyTorch, NCCL, JAX and CuPy. All jobs run side by side, once, and the tests read them."""

import ctypes
import functools
import importlib.metadata
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import peaks, scoring
from support.cuda import EVERY_KIND, MIB, device_and_pinned, driver_traffic, gauge, pinned_space
from support.product import Stepleak
from support.programs import ROOT, execute

pytestmark = pytest.mark.gpu

CASE_FOLDER = ROOT / "tests/cuda/cases"
CASES = {case["name"]: case for case in json.loads((CASE_FOLDER / "expected.json").read_text())}
ALLOCATORS = {
    "native": {},
    "expandable": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    "uncached": {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
}
BACK_ENDS = ("hooks", "cupti")
WITNESSED = (
    "driver_api",
    "static_runtime",
    "shared_runtime",
    "count_blocks",
    "use_nccl",
    "use_jax",
    "use_cupy",
)
SHORTAGES = {
    "run_out_by_leak": "leak",
    "run_out_by_step": "step_size",
    "run_out_by_fragments": "fragmentation",
}


# JAX would take three quarters of the GPU in each job. Its autotuner would choose other kernels in each.
SHARED_JAX = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.05", "XLA_FLAGS": "--xla_gpu_autotune_level=0"}
POOL_JOBS = {
    "jax": ("jax_training", {}),
    "jax-growing": ("jax_training", {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
    "jax-async": ("jax_training", {"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async"}),
    "jax-platform": ("jax_training", {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}),
    "jax-cupti": ("jax_training", {"STEPLEAK_CUDA": "cupti"}),
    "cupy": ("cupy_threads", {}),
    "cupy-torch": ("cupy_beside_torch", {}),
}
POOL_SCRIPT = ROOT / "tests/cuda/pool_jobs.py"


def python_job(name):
    return sys.executable, ROOT / "tests/cuda/gpu_jobs.py", name


def case_job(name):
    return sys.executable, (CASE_FOLDER / CASES[name]["file"]).resolve()


def planned_jobs():
    """Yields each job's name, command and variables, the slowest first."""
    for name in CASES:
        yield name, case_job(name), {}
    for name, (job, env) in POOL_JOBS.items():
        for mode in ("keep", "drop"):
            yield f"{name}-{mode}", (sys.executable, POOL_SCRIPT, job, mode), env
    for job in ("jax_training", "cupy_threads"):
        yield f"{job}-bare", (sys.executable, POOL_SCRIPT, job), {"STEPLEAK_DISABLE": "1"}
    yield "jax_running_ahead", (sys.executable, POOL_SCRIPT, "jax_running_ahead"), {}
    yield "generate", (sys.executable, ROOT / "tests/frameworks/generate_replies.py", "long", "cuda"), {}
    for remedy in ("", "smaller_batch", "checkpointing"):
        yield f"tight-{remedy}", (sys.executable, ROOT / "tests/peaks/tight_job.py", remedy), {}
    yield "gpt", (sys.executable, ROOT / "benchmarks/train.py", "gpt", "bare"), {}
    for allocator, env in ALLOCATORS.items():
        if env:
            yield f"gradient_history-{allocator}", case_job("gradient_history"), env
        if allocator in ("expandable", "async"):
            yield f"count_blocks-{allocator}", python_job("count_blocks"), env
    for allocator in ("native", "async"):
        yield f"capture-{allocator}", python_job("capture_a_whole_step"), ALLOCATORS[allocator]
    for allocator in ("native", "expandable"):
        yield f"keep_graphs-{allocator}", python_job("keep_graphs"), ALLOCATORS[allocator]
    for name in ("vary_lengths_of_attention", "vary_lengths_of_audio", *SHORTAGES, "profile"):
        yield name, python_job(name), {}
    yield "subscribed", python_job("profile_from_the_start"), {"STEPLEAK_CUDA": "cupti"}
    for name in WITNESSED:
        for back_end in BACK_ENDS:
            yield f"{name}-{back_end}", functools.partial(witnessed_job, name), {"STEPLEAK_CUDA": back_end}


def installed_library(package, prefix):
    """A library of NVIDIA's that came with PyTorch."""
    return next(file.locate() for file in importlib.metadata.files(package) if file.name.startswith(prefix))


def loaded_driver():
    ctypes.CDLL("libcuda.so.1")
    return next(
        line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libcuda.so" in line
    )


def nvcc_job(folder, source, flags, *arguments):
    program = folder / "every_kind"
    execute(
        "nvcc", "-std=c++20", f"-I{ROOT}/include", ROOT / "tests/cuda" / source, "-o", program, *flags, "-ldl"
    )
    return program, *arguments


def witnessed_job(name, folder):
    if name == "driver_api":
        return nvcc_job(folder, "every_kind.cpp", ("-cudart=none", "-Xlinker", loaded_driver()), "proc_v2")
    if name == "static_runtime":
        return nvcc_job(folder, "every_kind.cu", ("-arch=native",))
    if name == "shared_runtime":
        runtime = installed_library("nvidia-cuda-runtime", "libcudart.so")
        linking = ("-cudart=none", "-Xlinker", f"{runtime},-rpath,{runtime.parent}")
        return nvcc_job(folder, "every_kind.cu", ("-arch=native", *linking))
    return python_job(name)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Gives a job's Run by its name, and waits for it."""
    root = tmp_path_factory.mktemp("gpu", numbered=False)
    cupti = {"STEPLEAK_CUPTI_LIBRARY": installed_library("nvidia-cuda-cupti", "libcupti.so")}

    def track(name, command, env):
        folder = root / name
        folder.mkdir()
        command = command(folder) if callable(command) else command
        run = Stepleak(folder).run(
            *command, env=SHARED_JAX | env | cupti, input="40\n", status=None, timeout=200
        )
        (folder / "output.txt").write_text(run.job.stdout + run.job.stderr)
        return run

    def finished(name, status=0):
        run = started[name].result()
        assert run.job.returncode == status, run.job.stderr
        return run

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = {job[0]: pool.submit(track, *job) for job in planned_jobs()}
        yield finished


def main_process(run):
    return next(process for process in run.processes() if "cuda_backend" in process.properties)


def accounts(run):
    return max(run.report()["processes"], key=lambda process: process["steps"])["memory"]


def misses(run, case):
    result = Stepleak(run.dump.parent)("check", run.dump, "--format", "json", status=None)
    return scoring.misses(case, result.returncode, json.loads(result.stdout))


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_the_real_driver_gives_what_the_fake_gives(runs, back_end):
    assert device_and_pinned(main_process(runs(f"driver_api-{back_end}"))) == EVERY_KIND


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_each_kind_of_memory_is_counted_through_the_runtime(runs, runtime, back_end):
    process = main_process(runs(f"{runtime}_runtime-{back_end}"))
    expected = {
        "imported": (6, 0),
        "owned by the context": (7, 20),
        "stream-ordered": (31, 20),
        "reset": (0, 0),
    }
    assert device_and_pinned(process) == expected


@pytest.mark.parametrize("name", WITNESSED)
def test_the_back_ends_agree_on_calls_and_bytes(runs, name):
    hooks, cupti = (main_process(runs(f"{name}-{back_end}")) for back_end in BACK_ENDS)
    print(name, driver_traffic(hooks))
    assert (hooks.properties["cuda_backend"], cupti.properties["cuda_backend"]) == BACK_ENDS
    assert driver_traffic(hooks) == driver_traffic(cupti)


def test_another_subscriber_leaves_the_work_to_the_hooks(runs):
    process = main_process(runs("subscribed"))
    assert any("another subscriber" in text for _, text in process.problems)
    assert driver_traffic(process)[1] >= 64 * MIB


def test_the_profiler_still_records_kernels_and_memory(runs):
    assert all(json.loads(runs("profile").job.stdout).values())


@pytest.mark.parametrize("variant", ["hooks", "cupti", "expandable", "async"])
def test_tensor_bytes_equal_memory_allocated_at_every_step(runs, variant):
    run = runs(f"count_blocks-{variant}")
    process, (allocated, reserved, inactive_split) = main_process(run), zip(*json.loads(run.job.stdout))
    steps = process.at("update")
    assert tuple(step.total("cuda_tensor").bytes for step in steps) == allocated
    if variant != "async":
        assert tuple(gauge(process, step, "torch_reserved_bytes") for step in steps) == reserved
    if variant in BACK_ENDS:
        assert tuple(gauge(process, step, "torch_fragmented_bytes") for step in steps) == inactive_split


@pytest.mark.parametrize("allocator", ["native", "async"])
def test_a_step_can_be_captured_in_a_cuda_graph(runs, allocator):
    assert json.loads(runs(f"capture-{allocator}").job.stdout) is True


@pytest.mark.parametrize("allocator", ["native", "expandable"])
def test_the_free_space_of_private_pools_is_what_pytorch_says(runs, allocator):
    run = runs(f"keep_graphs-{allocator}")
    steps = main_process(run).at("update")
    assert [step.total("cuda_graph").bytes for step in steps] == json.loads(run.job.stdout)


def test_a_kept_summary_is_charged_with_its_segment(runs):
    _, census = pinned_space(main_process(runs("summary_pins_context"))).popitem()
    largest = max(census.values())
    assert largest.blocks > 30
    assert largest.bytes / largest.blocks > 128 * MIB


@pytest.mark.parametrize(("name", "blame"), SHORTAGES.items())
def test_running_out_of_memory_gets_the_right_explanation(runs, name, blame):
    assert accounts(runs(name, status=1))["out_of_memory"]["blame"] == blame


def test_each_remedy_that_is_offered_lets_the_job_run(runs):
    remedies = accounts(runs("tight-", status=1))["out_of_memory"]["remedies"]
    assert {remedy["kind"] for remedy in remedies} == {"smaller_batch", "checkpointing"}
    assert any("each of blocks.*" in remedy["advice"] for remedy in remedies)
    assert all("out_of_memory" not in accounts(runs(f"tight-{remedy['kind']}")) for remedy in remedies)


@pytest.mark.parametrize("allocator", ["expandable", "async", "uncached"])
def test_kept_gradients_are_found_with_each_allocator(runs, allocator):
    assert not misses(runs(f"gradient_history-{allocator}"), CASES["gradient_history"])


@pytest.mark.parametrize("name", CASES)
def test_the_case_is_right_with_all_checks(runs, name):
    assert not misses(runs(name), CASES[name])


def test_bounded_caches_pass_while_new_lengths_fill_them(runs):
    summaries = [finding["summary"] for finding in runs("vary_lengths_of_audio").check(status=0)["findings"]]
    assert "PyTorch's cache of cuDNN's convolution plans is still filling" in summaries
    assert "PyTorch's cache of cuFFT's plans is still filling" in summaries


def test_attention_graphs_for_new_lengths_are_one_finding_that_says_so(runs):
    findings = runs("vary_lengths_of_attention").check(status=1)["findings"]
    assert [finding["summary"] for finding in findings if finding["gating"]] == [
        "PyTorch keeps a cuDNN graph for each new shape of attention"
    ]


def test_a_communicator_per_step_is_one_finding_that_says_so(runs):
    (finding,) = [
        found for found in runs("nccl_group_per_step").check(status=1)["findings"] if found["gating"]
    ]
    assert "1 NCCL communicator per step" in finding["summary"]


@pytest.mark.parametrize("name", ["gpt", "nccl_group_per_step"])
def test_nearly_all_device_memory_is_explained(runs, name):
    (device,) = accounts(runs(name))["devices"]
    if "explained_share" not in device:
        pytest.skip("NVML does not tell this container's processes apart")
    print(name, device)
    assert device["explained_share"] >= 0.95


@pytest.mark.parametrize("name", [name for name in POOL_JOBS if name != "jax-platform"])
@pytest.mark.parametrize("mode", ["keep", "drop"])
def test_a_pool_is_within_a_hundredth_of_its_librarys_count_at_every_step(runs, name, mode):
    run, domain = runs(f"{name}-{mode}"), name.partition("-")[0]
    ours = [step.total(domain).bytes for step in main_process(run).at("explicit_step")]
    theirs = json.loads(run.job.stdout)["seen"]
    print(name, mode, max(abs(one / other - 1) for one, other in zip(ours, theirs)))
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("name", POOL_JOBS)
def test_a_kept_array_has_its_line_device_and_holder(runs, name):
    (finding,) = [one for one in runs(f"{name}-keep").check(status=1)["findings"] if one["gating"]]
    line = scoring.innermost_line(finding["sites"][0], POOL_SCRIPT.name)
    assert POOL_SCRIPT.read_text().splitlines()[line - 1].endswith("# keeps")
    assert (finding["domains"][0], finding["holder"]["name"]) == (name.partition("-")[0], "kept")
    assert "(float32 [" in finding["summary"]
    assert "] on cuda:0) per step" in finding["summary"]
    assert runs(f"{name}-drop").check(status=0)["gaps"] == []


@pytest.mark.parametrize(("job", "name"), [("jax_training", "jax"), ("cupy_threads", "cupy")])
def test_a_frameworks_result_is_the_same_as_bare(runs, job, name):
    tracked, bare = (json.loads(runs(one).job.stdout)["result"] for one in (f"{name}-drop", f"{job}-bare"))
    assert tracked == bare


@pytest.mark.parametrize("name", ["jax_running_ahead", "generate"])
def test_what_grows_only_up_to_a_bound_passes(runs, name):
    assert runs(name).check(status=0)["gaps"] == []


# These need a quarter of the GPU for each rank, so they come last and run one at a time.
@pytest.mark.parametrize("way", ["plain", "checkpointing", "fsdp"])
def test_the_parts_of_the_peak_agree_with_pytorchs_own_tracker(stepleak, way):
    assert max(peaks.errors_against_tracker(stepleak, sys.executable, way).values()) < 0.05
