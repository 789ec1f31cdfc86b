"""What the shim records of a fake GPU, read without the analyzer."""

import json

import pytest

from support.cuda import EVERY_KIND, GPU_DOMAINS, MIB, device_and_pinned, driver_traffic, gauge
from support.programs import nvidia_library

ONLY_ON_THE_FAKE = {
    "opened twice, closed once": (6, 0),
    "imported and mapped": (4, 0),
    "second device": (0, 0),
    "second device released": (0, 0),
}
CUPTI = {"STEPLEAK_CUDA": "cupti"}


@pytest.fixture(scope="module")
def every_kind(module_stepleak, compiled, fake_gpu):
    def run(route, *runtime, env=None):
        program = compiled("cuda/every_kind.cpp", *fake_gpu.include_flags, *runtime, fake_gpu.driver)
        (process,) = module_stepleak.preload(
            program, route, "fake", env=fake_gpu.env | (env or {})
        ).processes()
        return process

    return run


@pytest.fixture
def job(stepleak, fake_gpu):
    def run(*arguments, env=None, **options):
        return stepleak.preload(*fake_gpu.job(*arguments), env=fake_gpu.env | (env or {}), **options)

    return run


@pytest.mark.parametrize("route", ["linked", "dlsym", "default", "proc", "proc_v2"])
def test_each_kind_of_memory_is_counted_however_the_driver_is_reached(every_kind, route):
    process = every_kind(route)
    assert device_and_pinned(process) == EVERY_KIND | ONLY_ON_THE_FAKE
    assert process.properties["cuda_backend"] == "hooks"
    assert not process.problems


@pytest.mark.parametrize("name", ["libcudart_static.a", "libcudart.so.13", "libcudart.so.12"])
def test_nvidias_runtime_is_given_the_hooks(every_kind, name):
    runtime = nvidia_library(name)
    process = every_kind("runtime", "-DWITH_RUNTIME", runtime, f"-Wl,-rpath,{runtime.parent}", "-lrt")
    assert device_and_pinned(process) == EVERY_KIND | ONLY_ON_THE_FAKE


def test_devices_are_kept_apart(every_kind):
    process = every_kind("linked")
    on_second = [
        process.mark(label).total("cuda", lambda site: site.device == 1)
        for label in ("second device", "second device released")
    ]
    assert on_second == [(5 * MIB, 1), (0, 0)]


def test_pinned_memory_is_not_also_heap_or_a_mapping(every_kind):
    process = every_kind("linked")
    labels = ("linear freed", "pinned", "registered", "host freed")
    ordinary = [
        process.mark(label).total(where=lambda site: site.domain not in GPU_DOMAINS).bytes for label in labels
    ]
    assert max(ordinary) - min(ordinary) < 64 * 1024
    unpinned = process.mark("unregistered").total(where=lambda site: site.domain not in GPU_DOMAINS).bytes
    assert unpinned - ordinary[0] == pytest.approx(16 * MIB, abs=64 * 1024)


@pytest.mark.parametrize("route", ["linked", "unhooked"])
def test_cupti_sees_the_same_calls_and_bytes_even_past_the_hooks(every_kind, route):
    process = every_kind(route, env=CUPTI)
    assert process.properties["cuda_backend"] == "cupti"
    assert device_and_pinned(process) == EVERY_KIND | ONLY_ON_THE_FAKE
    assert driver_traffic(process) == driver_traffic(every_kind("linked"))


@pytest.mark.parametrize(
    ("event", "env", "reason"),
    [
        ("nothing", {"FAKE_PROFILER": 1}, "another subscriber"),
        ("nothing", {"STEPLEAK_CUPTI_LIBRARY": "/missing/libcupti.so"}, "was not found"),
        ("finalize", {}, "stopped reporting"),
    ],
)
def test_the_hooks_take_over_from_cupti_and_say_why(job, event, env, reason):
    (process,) = job("allocate_around", event, env=CUPTI | env).processes()
    assert process.mark("after").total("cuda") == (3 * MIB, 2)
    assert process.properties["cuda_backend"] == "hooks"
    assert [(severity, reason in text) for severity, text in process.problems] == [("note", True)]


def test_another_interposer_keeps_working_and_its_memory_counts_once(job, compiled, shim):
    run = job(
        "allocate_around", "nothing", env={"LD_PRELOAD": f"{shim}:{compiled.library('cuda/interposer.c')}"}
    )
    assert run.job.stdout == "redirected\n" * 2
    assert run.processes()[0].mark("after").total("cuda") == (3 * MIB, 2)


def test_a_form_of_a_newer_cuda_is_left_alone(job):
    (process,) = job("ask_for_future_forms").processes()
    assert process.mark("after").total("cuda") == (MIB, 1)
    assert ["newer form of cuMemAllocManaged" in text for _, text in process.problems] == [True]


def test_a_forked_child_starts_without_its_parents_memory(job):
    _, child = job("allocate_around", "fork").processes()
    assert child.mark("after").total("cuda") == (2 * MIB, 1)


def test_a_job_that_never_starts_cuda_loads_neither_nvml_nor_cupti(job):
    (process,) = job("leave_cuda_alone", env=CUPTI).processes()
    assert "cuda_backend" not in process.properties


def test_a_job_without_steps_gets_snapshots_by_time(job):
    (process,) = job("leak_without_steps").processes()
    assert len({snapshot.total("cuda").bytes for snapshot in process.at("time")}) > 3


@pytest.mark.parametrize("allocator", ["native", "expandable", "async", "uncached"])
def test_tensor_bytes_equal_the_allocators_count_at_every_step(job, allocator):
    run = job("leak_tensors", allocator)
    (process,), output = run.processes(), json.loads(run.job.stdout)
    steps = process.at("explicit_step")
    assert [step.total("cuda_tensor").bytes for step in steps] == [
        allocated for allocated, _ in output["seen"]
    ]
    assert {step.total("cuda").bytes for step in steps} == {0}
    if allocator in ("native", "expandable"):
        assert [gauge(process, step, "torch_reserved_bytes") for step in steps] == [
            n for _, n in output["seen"]
        ]
        assert output["profiled"] == 3 * 40


@pytest.mark.parametrize("allocator", ["native", "expandable"])
def test_cached_and_fragmented_bytes_are_told_apart(job, allocator):
    (process,) = job("fragment", allocator).processes()
    names = ("torch_allocated_bytes", "torch_reserved_bytes", "torch_fragmented_bytes")
    assert [gauge(process, process.mark("freed"), name) / MIB for name in names] == [4, 40, 16]
    assert [gauge(process, process.mark("emptied"), name) / MIB for name in names] == [4, 20, 16]
    assert ("cuda", 0) not in process.peaks


def test_a_failure_that_pytorch_recovers_from_is_not_recorded(job):
    (process,) = job("recover_by_emptying_the_cache").processes()
    assert not process.payloads("out_of_memory")


def test_running_out_records_the_request_and_the_live_set(job):
    (process,) = job("run_out_by_fragments", status=1).processes()
    ((sequence, device, refuser, _, *sizes),) = [
        record.numbers(11) for record in process.payloads("out_of_memory")
    ]
    (snapshot,) = process.at("out_of_memory")
    assert (sequence, device, refuser) == (snapshot.sequence, 1, 1)
    assert [size / MIB for size in sizes] == [100, 45, 855, 855, 24, 1024, 1000]
    assert snapshot.total("cuda_tensor") == (45 * MIB, 45)


def test_communicators_and_their_memory_end_together(job):
    (process,) = job("replace_communicators").processes()
    events = [tuple(record.numbers(2)) for record in process.payloads("communicator")]
    assert events == [(event, number) for number in range(1, 25) for event in (0, 1)]
    assert {step.total("nccl") for step in process.at("explicit_step")} == {(0, 0)}
    assert process.peaks["nccl", 0][0] >= 8 * MIB


def test_each_device_has_its_own_pool_and_peak(job):
    (process,) = job("peak_on_two_devices").processes()
    peaks = {device: peak for (domain, device), peak in process.peaks.items() if domain == "cuda"}
    assert {device: size for device, (size, _) in peaks.items()} == {0: 3 * MIB, 1: 5 * MIB}
    for device, (size, sites) in peaks.items():
        assert [(site.device, live.bytes) for site, live in sites.items()] == [(device, size)]
    resources = {pool.resource for pool in process.pools.values() if pool.name == "cuda"}
    assert resources == {("device_memory", 0), ("device_memory", 1)}
    assert process.payloads("domain_peak")[-1].number() == 8 * MIB
