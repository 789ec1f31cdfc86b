"""What the shim records of a fake GPU, read without the analyzer."""

import json

import pytest

from support.cuda import EVERY_KIND, GPU_DOMAINS, MIB, device_and_pinned, driver_traffic, gauge, pinned_space
from support.programs import nvidia_library

ONLY_ON_THE_FAKE = {
    "opened twice, closed once": (6, 0),
    "imported and mapped": (4, 0),
    "second device": (0, 0),
    "second device released": (0, 0),
}
CUPTI = {"STEPLEAK_CUDA": "cupti"}
SLOW_DRIVER = {"FAKE_SLOW_DRIVER": 1}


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


def test_a_split_that_does_not_block_is_known_at_its_end(job):
    (process,) = job("split_without_blocking").processes()
    events = [tuple(record.numbers(2)) for record in process.payloads("communicator")]
    assert events == [(0, 1), (0, 2), (0, 3), (1, 3)]


def test_locality_domains_are_device_memory_and_new_functions_are_hooked(job):
    run = job("use_cuda_13_4")
    (process,) = run.processes()
    live = process.mark("created").live
    assert [(site.domain, site.device) for site in live if site.domain in GPU_DOMAINS] == [("cuda", 1)]
    assert "libstepleak" in run.job.stdout and not process.problems


def test_each_device_has_its_own_pool_and_peak(job):
    (process,) = job("peak_on_two_devices").processes()
    peaks = {device: peak for (domain, device), peak in process.peaks.items() if domain == "cuda"}
    assert {device: size for device, (size, _) in peaks.items()} == {0: 3 * MIB, 1: 5 * MIB}
    for device, (size, sites) in peaks.items():
        assert [(site.device, live.bytes) for site, live in sites.items()] == [(device, size)]
    resources = {pool.resource for pool in process.pools.values() if pool.name == "cuda"}
    assert resources == {("device_memory", 0), ("device_memory", 1)}
    assert process.payloads("domain_peak")[-1].number() == 8 * MIB


def unexplained(process, snapshot):
    names = ("device_process_bytes", "device_tracked_bytes", "device_context_bytes")
    own, tracked, context = (gauge(process, snapshot, name) for name in names)
    return own - tracked - context


@pytest.mark.parametrize("back_end", ["hooks", "cupti"])
def test_the_drivers_memory_lives_as_long_as_its_module_or_graph(job, back_end):
    run = job("load_and_unload", env={"STEPLEAK_CUDA": back_end})
    (process,) = run.processes()
    totals = {mark.label: mark.total("cuda_driver") for mark in process.at("mark")}
    assert {label: (size / MIB, blocks) for label, (size, blocks) in totals.items()} == {
        "module": (8, 1),
        "function": (10, 1),
        "kernel": (14, 2),
        "instantiated": (16, 3),
        "launched": (22, 3),
        "graph destroyed": (14, 2),
        "library unloaded": (10, 1),
        "module unloaded": (0, 0),
        "loaded again": (2, 1),
        "reset": (0, 0),
    }
    assert {unexplained(process, mark) for mark in process.at("mark")[:-1]} == {0}
    assert process.properties["cuda_backend"] == back_end
    assert run.job.stdout == "0\n", "repeated look-ups and launches ask the driver nothing"


def test_a_slow_driver_is_not_asked_for_long_while_nothing_grows(job):
    assert 0 < int(job("replace_modules", env=SLOW_DRIVER).job.stdout) < 200


@pytest.mark.parametrize("env", [{}, SLOW_DRIVER])
def test_modules_are_charged_to_the_line_that_loads_them(job, env):
    (process,) = job("keep_modules", env=env).processes()
    last = process.at("explicit_step")[-1]
    ((site, live),) = [(site, live) for site, live in last.live.items() if site.domain == "cuda_driver"]
    assert live == (60 * 8 * MIB, 60)
    assert "load_module" in {frame.function for frame in site.frames}


@pytest.mark.parametrize(("env", "modules"), [({}, 10), ({"FAKE_NVML_STRANGERS": 1}, 9)])
def test_what_another_process_takes_during_a_load_is_not_charged(job, env, modules):
    (process,) = job("load_beside_another_process", env=env).processes()
    assert process.at("explicit_step")[-1].total("cuda_driver") == (modules * 8 * MIB, modules)


def test_what_another_thread_allocates_during_a_load_counts_once(job):
    after = job("load_beside_another_thread").processes()[0].mark("after")
    assert (after.total("cuda_driver").bytes, after.total("cuda").bytes) == (8 * MIB, 32 * MIB)


@pytest.mark.parametrize(("allocator", "env"), [("native", {}), ("expandable", {}), ("native", CUPTI)])
def test_a_graphs_private_pool_is_not_cache_until_the_graph_dies(job, allocator, env):
    (process,) = job("keep_graphs", allocator, env=env).processes()

    def parts(snapshot):
        cached = gauge(process, snapshot, "torch_reserved_bytes") - snapshot.total("cuda_tensor").bytes
        in_sites = snapshot.total(where=lambda site: site.device == 0).bytes
        assert in_sites + cached == gauge(process, snapshot, "device_tracked_bytes")
        assert unexplained(process, snapshot) == 0
        private, fragmented = snapshot.total("cuda_graph"), gauge(process, snapshot, "torch_fragmented_bytes")
        return private.bytes / MIB, private.blocks, cached / MIB, fragmented / MIB

    assert [parts(step) for step in process.at("explicit_step")] == [(16 * n, n, 20, 0) for n in range(1, 31)]
    assert [parts(mark) for mark in process.at("mark")] == [
        (16 * 30 + 4, 30, 20, 0),
        (16 * 28, 28, 56, 16),
        (16 * 28, 28, 16, 16),
    ]


@pytest.mark.parametrize("allocator", ["native", "expandable"])
def test_free_space_is_charged_to_the_kept_tensors_that_pin_it(job, allocator):
    (process,) = job("pin_segments", allocator).processes()
    censuses = pinned_space(process)
    steps = {step.sequence: step.number for step in process.at("explicit_step")}
    assert 20 < len(censuses) < 36, "they get rarer as the gain grows"
    sequence, last = censuses.popitem()
    ((site, live),) = last.items()
    # The first step's tensor is set-up, and the last two may be too young.
    assert steps[sequence] - 3 <= live.blocks < steps[sequence] - 1
    assert live.bytes == live.blocks * (20 * MIB - 512)
    assert process.snapshots[-1].live[site] == (40 * 512, 40)
    assert len({record.number() for record in process.payloads("graph")}) >= 2


def test_tensors_that_fill_their_segments_pin_nothing(job):
    (process,) = job("run_out_by_leak", "30").processes()
    assert process.at("explicit_step")[-1].total("cuda_tensor").bytes == 600 * MIB
    assert not pinned_space(process)
