"""What the analyzer says of GPU memory, peaks and growth that has no site."""

import json

import pytest

from support.cuda import MIB
from support.dumpfile import GAUGES
from support.dumpwriter import ProcessWriter, signed
from support.product import Run


@pytest.fixture
def job(stepleak, fake_gpu):
    def run(*arguments, env=None, **options):
        return stepleak.run(*fake_gpu.job(*arguments), env=fake_gpu.env | (env or {}), **options)

    return run


def gating(report):
    return [finding for finding in report["findings"] if finding["gating"]]


def memory(report):
    return report["processes"][0]["memory"]


def functions(site):
    return [frame["function"] for frame in site["frames"]]


def unwrapped(text):
    return " ".join(text.split())


@pytest.mark.parametrize("allocator", ["native", "expandable", "async", "uncached"])
def test_a_tensor_leak_counts_once_whatever_holds_the_tensors(job, allocator):
    report = job("leak_tensors", allocator).check(status=1)
    (finding,) = gating(report)
    assert finding["domains"][0] == "cuda_tensor"
    # In the fake's segments, each kept tensor pins the space of an activation.
    assert finding["bytes_per_unit"] - finding.get("pinned_per_unit", 0) == pytest.approx(MIB, rel=0.01)
    assert finding["mechanism"] == ("retained" if allocator in ("async", "uncached") else "fragmentation")
    (device,) = memory(report)["devices"]
    assert (device["context"], device["unexplained"], device["explained_share"]) == (100 * MIB, 0, 1)
    assert sum(device[part] for part in ("tensors", "cached", "fragmented", "context")) == device["process"]


def test_the_forecast_is_the_step_at_which_the_job_does_run_out(job, stepleak):
    short = job("run_out_by_leak", "25")
    forecast = memory(short.report())["devices"][0]["full_after"]
    failure = memory(job("run_out_by_leak", status=1).report())["out_of_memory"]
    assert forecast == {"unit": "step", "count": failure["steps_before"] - 25}
    assert f"GPU 0 is full in about {forecast['count']} steps" in stepleak("report", short.dump).stdout


@pytest.mark.parametrize(
    ("name", "blame", "words"),
    [
        ("run_out_by_leak", "leak", "a leak: "),
        ("run_out_by_step", "step_size", "one step's size: it needed at least 1.0 GB"),
        ("run_out_by_fragments", "fragmentation", "fragmentation: 897 MB"),
    ],
)
def test_running_out_of_memory_is_explained(job, stepleak, name, blame, words):
    run = job(name, status=1)
    failure = memory(run.report())["out_of_memory"]
    assert (failure["blame"], failure["survived"]) == (blame, False)
    assert "fake_jobs.py" in failure["where"]
    for text in (run.job.stderr, stepleak("report", run.dump).stdout, stepleak("peak", run.dump).stdout):
        assert "OUT OF MEMORY" in text and words in unwrapped(text)


def test_a_refusal_that_the_job_handles_does_not_fail_it(job):
    failure = memory(job("survive_running_out").check(status=0))["out_of_memory"]
    assert (failure["survived"], failure["requested"], failure["steps_before"]) == (True, 2000 * MIB, 3)


def test_peak_shows_what_was_live_between_snapshots_and_at_the_failure(job, stepleak):
    dump = job("run_out_by_fragments", status=1).dump
    (process,) = json.loads(stepleak("peak", dump, "--format", "json").stdout)["processes"]
    peak = process["peaks"][0]
    assert (peak["domain"], peak["bytes"], peak["exact"]) == ("cuda_tensor", 900 * MIB, True)
    (site,) = process["memory"]["out_of_memory"]["sites"]
    assert (site["bytes"], site["blocks"]) == (45 * MIB, 45)
    assert "run_out_by_fragments" in functions(site)


def test_a_communicator_per_step_is_one_finding_that_says_so(job):
    report = job("leak_communicators").check(status=1)
    (finding,) = gating(report)
    each = "8.4 MB device, 1.0 MB pinned, 262 kB mapped"
    assert finding["summary"].startswith(f"1 NCCL communicator per step, created and kept: {each}")
    assert finding["summary"].endswith(" kB heap each")
    assert finding["domains"][0] == "nccl"
    assert all("leak_communicators" in functions(site) for site in finding["sites"])
    assert memory(report)["communicators"] == {"created": 25, "destroyed": 0}


def test_communicators_that_are_ended_pass(job):
    assert not gating(job("replace_communicators").check(status=0))


def test_buffers_from_nccl_are_not_taken_for_communicators(job):
    (finding,) = gating(job("leak_nccl_buffers").check(status=1))
    assert finding["domains"][0] == "nccl"
    assert "communicator" not in finding["summary"]


@pytest.mark.parametrize(
    ("env", "kind"),
    [({}, "device"), ({"FAKE_NVML_MPS": 1}, "device"), ({"FAKE_NVML_STRANGERS": 1}, "shared_device")],
)
def test_device_memory_without_a_site_gates_unless_it_may_be_anothers(job, stepleak, env, kind):
    run = job("leak_modules", env=env)
    (drift,) = memory(run.check(status=int(kind == "device")))["unexplained_growth"]
    assert (drift["kind"], drift["per_unit"]) == (kind, pytest.approx(2 * MIB, rel=0.05))
    assert "GPU 0's memory +2.1 MB per step" in stepleak("report", run.dump).stdout
    run.check("--max-unexplained", "3MB/step", status=0)
    (finding,) = gating(run.check("--max-unexplained", "1MB/step", status=1))
    config = run.dump.parent / "limits.toml"
    config.write_text('max-unexplained = "1MB/step"\n')
    run.check("--config", config, status=1)
    config.write_text(f'{config.read_text()}[[suppress]]\nid = "{finding["id"]}"\nreason = "known"\n')
    run.check("--config", config, status=0)


def test_run_chooses_cupti_and_the_report_says_when_it_could_not(job):
    assert (
        memory(job("survive_running_out", flags=("--cuda", "cupti")).report())["driver"]["back_end"]
        == "cupti"
    )
    report = job("survive_running_out", flags=("--cuda", "cupti"), env={"FAKE_PROFILER": 1}).check(status=0)
    assert any("another subscriber" in line for line in report["warnings"] + report["notes"])


def made_up(folder, origin="exec", site_rate=0, **rates):
    """100 steps in which one site and the named gauges grow by so much in each."""
    writer = ProcessWriter(origin=origin)
    site = writer.site("heap", ("train", "train.py", 7))
    gauges = {"resident_bytes": 0, "private_bytes": 0} | rates
    for step in range(100):
        writer.snapshot({site: (step * site_rate, step * bool(site_rate))})
        fields = [
            n for name, rate in gauges.items() for n in (GAUGES.index(name), 0, 1000 * MIB + step * rate)
        ]
        writer.record("usage", writer.sequence, *fields)
    return Run(None, writer.end().save(folder))


@pytest.mark.parametrize(
    ("growth", "expected"),
    [
        ({"site_rate": MIB, "resident_bytes": MIB}, {}),
        ({"site_rate": MIB, "resident_bytes": 3 * MIB}, {"resident": 2 * MIB}),
        ({"resident_bytes": 4096}, {}),
        ({"resident_bytes": MIB, "heap_slack_bytes": MIB}, {"heap_slack": MIB}),
        ({"origin": "fork", "shared_bytes": -MIB}, {"copy_on_write": MIB}),
        ({"threads": 1, "descriptors": 2}, {"threads": 1, "descriptors": 2}),
    ],
)
def test_host_growth_is_reconciled_with_the_sites(tmp_path, growth, expected):
    drifts = memory(made_up(tmp_path, **growth).report()).get("unexplained_growth", [])
    assert {drift["kind"]: drift["per_unit"] for drift in drifts} == pytest.approx(expected)


def tenant(rate, steps=100, boundary="update", limit=1000 * MIB, **identity):
    """A process that keeps `rate` bytes in each step, and ends with 100 MiB resident, half of them shared."""
    writer = ProcessWriter(**identity)
    site = writer.site("heap", ("train", "train.py", 7))
    for step in range(1, steps + 1):
        writer.snapshot({site: (step * rate, step * bool(rate))}, boundary)
        resident = 100 * MIB - (steps - step) * rate
        gauges = {"resident_bytes": resident, "shared_bytes": 50 * MIB, "memory_limit_bytes": limit}
        fields = [n for name, value in gauges.items() if value for n in (GAUGES.index(name), 0, value)]
        writer.record("usage", writer.sequence, *fields)
    return writer.end()


def ranks_on(*hosts):
    places = enumerate(hosts)
    return [tenant(MIB // 4, pid=100 + n, host=host, rank=n, world_size=len(hosts)) for n, host in places]


def loader(pid, steps=100, start_ms=1):
    place = {"pid": pid, "parent_pid": 100, "origin": "fork", "role": "worker", "start_ms": start_ms}
    return tenant(MIB // 4, steps, "batch", limit=None, **place)


@pytest.mark.parametrize(
    ("processes", "count", "words"),
    [
        (ranks_on("a"), 3600, "3,600 steps."),
        (ranks_on("a", "a"), 1700, "1,700 steps."),
        (ranks_on("a", "b", "b"), 1700, "1,700 steps (b)."),
        ([tenant(0), loader(101), loader(102)], 1600, "1,600 steps."),
        ([tenant(MIB // 4), loader(101, 40), loader(102, 40, start_ms=590)], 1700, "1,700 steps."),
        ([tenant(MIB // 4), tenant(MIB // 4, pid=101, start_ms=2000)], 3600, "3,600 steps."),
    ],
    ids=["alone", "two ranks", "two hosts", "workers", "replaced workers", "one after the other"],
)
def test_a_host_is_filled_by_all_that_run_on_it_together(stepleak, tmp_path, processes, count, words):
    for process in processes:
        process.save(tmp_path / "dump")
    hosts = [process["memory"].get("host") for process in Run(None, tmp_path / "dump").report()["processes"]]
    assert count in [host["full_after"]["count"] for host in hosts if host]
    for command in ("report dump", "watch dump --once"):
        assert f"the host's memory is full in about {words}" in stepleak(*command.split()).stdout


def test_peak_falls_back_on_snapshots_and_warns_of_records_that_make_no_sense(stepleak, tmp_path):
    writer = ProcessWriter()
    small, large = (writer.site("heap", ("load", "train\x1b.py", line)) for line in (3, 4))
    for size in (MIB, 9 * MIB, 2 * MIB):
        writer.snapshot({small: (MIB, 1), large: (size, 1)})
    writer.record("peak", 0, 1, 2 * MIB, small, signed(MIB), signed(1), 999, signed(50 * MIB), signed(1))
    writer.record("peak", 99, 1, 1).record("out_of_memory", 1).record("usage", 1, 0).record("communicator", 7)
    text = stepleak("peak", writer.save(tmp_path / "killed"), "--top", "1").stdout
    peaks, warning = unwrapped(text).split(" Warning: ")
    assert "is damaged" in warning
    assert peaks == (
        "Peaks of rank 0 at least 10.5 MB of heap memory, after step 2 "
        "9.4 MB 1 block train\\x1b.py:4 in load 1.0 MB 1 other line"
    )


def test_peak_names_the_cause_of_wrong_usage(stepleak, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "no recorded memory" in stepleak("peak", "empty", status=2).stderr
    assert "--top 'many'" in stepleak("peak", "empty", "--top", "many", status=2).stderr
