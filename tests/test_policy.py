"""`check` with a configuration and a baseline, on made-up dumps."""

import json
import re
import textwrap

import pytest

from support.dumpwriter import ProcessWriter
from support.product import Run
from support.programs import ROOT

LOG = ("heap", ("append", "log.py", 7))
HISTORY = ("cpu_tensor", ("keep", "history.py", 30))


def write_dump(folder, rates, writer=None):
    writer = writer or ProcessWriter()
    sites = {writer.site(*site): rate for site, rate in rates.items()}
    for step in range(1, 101):
        writer.snapshot({site: (rate * step, step) for site, rate in sites.items()})
    return Run(None, writer.end().save(folder))


@pytest.fixture
def leak(tmp_path):
    (tmp_path / ".git").mkdir()
    return write_dump(tmp_path / "dump", {LOG: 10_000})


@pytest.fixture
def configure(tmp_path):
    return lambda text, name="stepleak.toml": (tmp_path / name).write_text(textwrap.dedent(text))


def test_the_command_line_overrides_the_file(leak, configure):
    leak.check(status=1)
    configure('max-growth = "12 kb / step"')
    leak.check(status=0)
    leak.check("--max-growth", "1MB/trial", status=0)
    leak.check("--max-growth", "8KiB/step", status=1)
    leak.check("--config", "/dev/null", status=1)


@pytest.mark.parametrize(
    ("table", "remedy"),
    [("[stepleak]", "tool.stepleak\n"), ("[tool.stepleak]\n[domain.heap]", "tool.stepleak.domain\n")],
)
def test_a_table_of_a_pyproject_that_lacks_its_prefix_is_not_ignored(
    leak, configure, stepleak, table, remedy
):
    configure(f'{table}\nmax-growth = "1kB/step"', "pyproject.toml")
    assert stepleak("check", leak.dump, status=2).stderr.endswith(remedy)


def test_the_nearest_file_in_the_repository_is_used(leak, configure, stepleak, tmp_path):
    configure('[tool.stepleak]\nmax-growth = "12kB/step"', "pyproject.toml")
    inner = tmp_path / "a/b"
    inner.mkdir(parents=True)
    (inner / "pyproject.toml").write_text("not ours, and [broken")
    assert "../../pyproject.toml" in stepleak("check", leak.dump, cwd=inner).stdout
    (inner / ".git").mkdir()
    stepleak("check", leak.dump, cwd=inner, status=1)
    stepleak("check", leak.dump, cwd=inner, env={"STEPLEAK_CONFIG": tmp_path / "pyproject.toml"})
    configure("")
    assert "keep one" in stepleak("check", leak.dump, status=2).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            b'\nmax-grwoth = "1kB/step"',
            "stepleak.toml:2: unknown key 'max-grwoth'; did you mean 'max-growth'?",
        ),
        ("warm-up = 5".encode("utf-16"), "save it as UTF-8"),
        (b"#" * 2**21, "larger than"),
    ],
    ids=["typo", "utf-16", "huge"],
)
def test_a_bad_file_stops_check_and_run_before_the_job(leak, stepleak, tmp_path, content, message):
    (tmp_path / "stepleak.toml").write_bytes(content)
    assert message in stepleak("check", leak.dump, status=2).stderr
    assert message in stepleak("run", "--check", "--", "touch", "started", status=2).stderr
    assert not (tmp_path / "started").exists()


def test_a_bad_file_does_not_stop_a_job_that_is_not_checked(leak, configure, stepleak, tmp_path):
    configure("max-grwoth = 1")
    stepleak("run", "--", "touch", "started")
    assert (tmp_path / "started").exists()


@pytest.mark.parametrize("option", ["--config", "--baseline"])
def test_a_missing_file_is_wrong_usage(leak, stepleak, option):
    assert "absent: No such file" in stepleak("check", leak.dump, option, "absent", status=2).stderr
    assert "Is a directory" in stepleak("check", leak.dump, option, ".", status=2).stderr


def test_a_domain_has_its_own_limit(tmp_path, configure):
    run = write_dump(tmp_path / "dump", {LOG: 10_000, HISTORY: 2048})
    configure("""
        [domain.heap]
        max-growth = "1MB/step"
        [domain.cpu_tensor]
        max-growth = "1KiB/step"
    """)
    gating = {finding["domains"][0]: finding["gating"] for finding in run.check(status=1)["findings"]}
    assert gating == {"heap": False, "cpu_tensor": True}


def test_a_finding_over_its_domains_limit_gates_behind_many_larger_ones(tmp_path, configure):
    larger = {("heap", ("load", "data.py", line)): 300 for line in range(30)}
    run = write_dump(tmp_path / "dump", larger | {HISTORY: 200})
    configure('domain.cpu_tensor.max-growth = "100B/step"')
    gating = [finding for finding in run.check(status=1)["findings"] if finding["gating"]]
    assert [(finding["domains"], finding["bytes_per_unit"]) for finding in gating] == [(["cpu_tensor"], 200)]


def test_a_warm_up_that_leaves_too_few_steps_is_inconclusive(leak, configure):
    configure('warm-up = "95 steps"')
    leak.check(status=3)


def test_a_ceiling_sees_a_peak_inside_a_step(tmp_path, configure, stepleak):
    writer = ProcessWriter(rank=0, world_size=1).peak("cuda_tensor", 3 * 10**9, {}, device=0)
    run = write_dump(tmp_path / "dump", {LOG: 100}, writer)
    configure('max-peak = "3GB"\ndomain.heap.max-peak = "10kB"')
    run.check(status=0)
    configure('max-peak = "2GB"\ndomain.heap.max-peak = "9kB"')
    peaks = [finding["peak"] for finding in run.check(status=1)["findings"] if finding["gating"]]
    assert {peak["ceiling"]: peak["bytes"] for peak in peaks} == {2 * 10**9: 3 * 10**9, 9000: 10_000}
    assert "3.0 GB, over the ceiling of 2.0 GB" in stepleak("check", run.dump, status=1).stdout


def test_a_ceiling_charges_nccls_host_blocks_to_nccl_as_peak_does(tmp_path, configure, stepleak):
    writer = ProcessWriter()
    own, nccls = writer.site(*LOG), writer.site("heap", ("libnccl.so.2", 0x10), ("connect", "train.py", 6))
    live = {own: (10**6, 1), nccls: (50 * 10**6, 1)}
    run = write_dump(tmp_path / "dump", {}, writer.snapshot(live).peak("heap", 51 * 10**6, live))
    (process,) = json.loads(stepleak("peak", run.dump, "--format", "json").stdout)["processes"]
    peaks = {peak["domain"]: peak["bytes"] for peak in process["peaks"]}
    assert peaks == {"heap": 10**6, "nccl": 50 * 10**6}
    configure('domain.heap.max-peak = "2MB"')
    run.check(status=0)
    configure('domain.heap.max-peak = "1kB"\ndomain.nccl.max-peak = "1kB"')
    assert {one["domains"][0]: one["peak"]["bytes"] for one in run.check(status=1)["findings"]} == peaks


@pytest.mark.parametrize("config", ["", 'max-peak = "1GB"'])
def test_a_malformed_peak_is_damage_with_a_ceiling_or_without(tmp_path, configure, config, stepleak):
    writer = ProcessWriter()
    run = write_dump(tmp_path / "dump", {LOG: 1}, writer.record("peak", writer.pool("heap")))
    configure(config)
    assert "is damaged" in run.check(status=3)["gaps"][0]
    assert "is damaged" in json.loads(stepleak("peak", run.dump, "-f", "json").stdout)["warnings"][0]


def test_suppressed_findings_stay_visible_and_unused_suppressions_are_listed(leak, configure, stepleak):
    configure(f"""\
        [[suppress]]
        id = "{leak.report()["findings"][0]["id"]}"
        reason = "the log is flushed each epoch"
        expires = 9999-01-01
        [[suppress]]
        type = "Gone"
        reason = "fixed long ago"
    """)
    report = leak.check(status=0)
    assert [finding["excuse"]["kind"] for finding in report["findings"]] == ["suppressed"]
    assert report["unused_suppressions"] == ["stepleak.toml:5 (fixed long ago)"]
    text = stepleak("check", leak.dump).stdout
    assert "flushed each epoch" in text and "fixed long ago" in text


def test_an_expired_suppression_gates_and_says_why(leak, configure, stepleak):
    configure('[[suppress]]\nframe = "log.py"\nreason = "later"\nexpires = 2020-01-01')
    assert "expired on 2020-01-01" in stepleak("check", leak.dump, status=1).stdout


def test_a_suppression_does_not_pass_an_incomplete_run(tmp_path, configure):
    run = write_dump(
        tmp_path / "dump", {LOG: 10_000}, ProcessWriter(rank=0, world_size=2, rank_source="RANK")
    )
    configure('[[suppress]]\nframe = "log.py"\nreason = "known"')
    run.check(status=3)


def test_a_baseline_fails_only_what_is_new_or_worse(leak, tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(leak.report(), indent=1), encoding="utf-8-sig", newline="\r\n")
    moved = ("heap", ("append", "log.py", 70))
    write_dump(tmp_path / "same", {moved: 11_000}).check("--baseline", baseline, status=0)
    write_dump(tmp_path / "worse", {LOG: 13_000}).check("--baseline", baseline, status=1)
    report = write_dump(tmp_path / "new", {LOG: 10_000, HISTORY: 5000}).check(
        "--baseline", baseline, status=1
    )
    assert [finding["domains"] for finding in report["findings"] if finding["gating"]] == [["cpu_tensor"]]


def test_the_manuals_example_is_valid(leak, configure):
    (example,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    configure(example)
    assert len(leak.check(status=0)["unused_suppressions"]) == 1


def test_a_bounded_buffer_is_excused_but_not_a_leak_beside_it_or_past_its_bound(tmp_path):
    line = ("train", "train.py", 9)
    cache = ("python", ("compile", "/usr/lib/python3.12/re/_compiler.py", 759), line)
    library = {"library_path": "/usr/lib/python3.12"}
    (finding,) = write_dump(tmp_path / "a", {cache: 9000}, ProcessWriter(**library)).check(status=0)[
        "findings"
    ]
    assert finding["excuse"]["kind"] == "bounded" and "512 patterns" in finding["excuse"]["reason"]

    both = write_dump(tmp_path / "b", {cache: 9000, ("python", line): 5000}, ProcessWriter(**library))
    findings = both.check(status=1)["findings"]
    assert [(finding["gating"], finding["bytes_per_unit"]) for finding in findings] == [
        (True, 5000),
        (False, 9000),
    ]
    write_dump(tmp_path / "c", {cache: 90_000}, ProcessWriter(**library)).check(status=1)
