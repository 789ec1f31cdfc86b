"""The hooks on small blocks sleep in a flat or evenly growing loop, and no leak is lost to that."""

import json

import pytest

from support import scenes
from support.dumpwriter import ProcessWriter
from support.programs import ROOT

JOB = ROOT / "tests/programs/late_leaks.py"
START = 5000
OBJECTS = 100 * (100 + 8)  # In each step: their own bytes, and their places in a list.


def line_of(name):
    (number,) = (n for n, line in enumerate(JOB.read_text().splitlines(), 1) if line.endswith(f"# {name}"))
    return number


def share_asleep(run, first=1, last=START):
    steps = run.processes()[0].at("explicit_step")[first - 1 : last]
    return sum(step.coverage == "asleep" for step in steps) / len(steps)


def by_line(report):
    return {scenes.blamed_line(one): one for one in report["findings"] if one["gating"]}


@pytest.fixture
def track(stepleak, python_for):
    def run(*arguments, python="3.12", **options):
        return stepleak.preload(python_for(python), JOB, *arguments, **options)

    return run


def test_a_flat_loop_sleeps_and_every_step_is_recorded(stepleak, every_python):
    run = stepleak.preload(every_python, JOB, "flat")
    assert share_asleep(run) > 0.8
    assert [step.number for step in run.processes()[0].at("explicit_step")] == list(range(1, START + 401))
    assert run.check(status=0)["findings"] == []


def test_a_loop_that_waits_sleeps_on(track):
    steps = track("waits", "500").processes()[0].at("explicit_step")
    assert [steps[number].coverage for number in (352, 402, 452)].count("asleep") >= 2


def test_exact_mode_never_sleeps(track):
    assert share_asleep(track("flat", "500", exact=True)) == 0


@pytest.mark.parametrize(
    ("name", "python", "rate", "holder"),
    [
        ("python_objects", "3.12", OBJECTS, "__main__.kept"),
        ("objects_of_a_calm_caller", "3.12", OBJECTS, "__main__.kept"),
        ("leak_beside_full_ring", "3.12", OBJECTS, "__main__.kept"),
        ("leak_beside_swept_cache", "3.12", OBJECTS, "__main__.kept"),
        ("small_blocks", "3.12", 10_000, None),
        ("tensors", "torch-2.10", 10_000, "__main__.kept"),
        ("device_memory", "3.12", 2 << 20, None),
    ],
)
def test_a_late_leak_has_its_line_rate_and_holder(track, fake_gpu, name, python, rate, holder):
    run = track(name, python=python, env=fake_gpu.env)
    assert share_asleep(run) > (0.1 if "ring" in name else 0.7)
    ((line, finding),) = by_line(run.check(status=1)).items()
    assert line == line_of("python_objects" if "beside" in name else name)
    assert finding["bytes_per_unit"] == pytest.approx(rate, rel=0.1)
    assert holder in finding["holder"]["path"] if holder else finding["holder"]["kind"] in ("lost", "native")


@pytest.mark.parametrize(("name", "rate"), [("last_objects", 25 * 208), ("last_blocks", 25 * 200)])
def test_a_leak_just_over_the_limit_is_found_in_the_last_steps_of_a_fast_loop(track, name, rate):
    run = track(name, "20000")
    assert share_asleep(run, 1, 19_000) > 0.8
    assert by_line(run.check(status=1))[line_of(name)]["bytes_per_unit"] == pytest.approx(rate, rel=0.1)


def test_objects_are_counted_in_a_late_graph_though_the_hooks_slept_before_it(track):
    run = track("more_rows_after_the_first_graphs", "3000")
    assert share_asleep(run) > 0
    assert "2 Row per step" in run.check(status=1)["findings"][0]["summary"]


def test_a_sleep_charges_no_site_for_what_python_keeps_for_reuse(track):
    run = track("names_in_the_cache", "200")
    assert share_asleep(run) > 0.3
    assert run.check(status=0)["findings"] == []


def test_late_fragmentation_is_laid_to_the_blocks_that_pin(track):
    run = track("fragmentation", str(START + 500))
    assert share_asleep(run) > 0.7
    (finding,) = by_line(run.check(status=1)).values()
    assert (finding["mechanism"], scenes.blamed_line(finding)) == ("fragmentation", line_of("fragmentation"))
    assert finding["bytes_per_unit"] == pytest.approx(105_000, rel=0.2)


@pytest.mark.parametrize("epochs", [3, 6])
def test_a_leak_that_comes_once_an_epoch_is_found_though_the_first_was_slept_through(track, epochs):
    run = track("once_an_epoch", str(1000 * epochs + 50))
    assert share_asleep(run, 1, 1000) > 0.5
    finding = by_line(run.check(status=1))[line_of("once_an_epoch")]
    assert finding["bytes_per_unit"] == pytest.approx(20 * (500 + 8), rel=0.15)
    assert "__main__.kept" in finding["holder"]["path"]


def bytes_of_line(sites):
    own = (site for site in sites if line_of("steady") in (one.get("line") for one in site["frames"]))
    return sum(site["bytes"] for site in own)


def python_peak(stepleak, run):
    (process,) = json.loads(stepleak("peak", run.dump, "--format", "json").stdout)["processes"]
    (peak,) = (one for one in process["peaks"] if one["domain"] == "python")
    return peak


@pytest.mark.parametrize("steps", [130, 269])  # Just after the first sleeps.
def test_the_end_of_a_sleep_makes_no_peak_of_its_own(track, stepleak, steps):
    peak = python_peak(stepleak, track("steady", str(steps)))
    assert bytes_of_line(peak["sites"]) == pytest.approx(steps * OBJECTS, rel=0.1)


def test_an_even_leak_sleeps_and_its_rate_diff_and_peak_are_right(track, stepleak):
    run = track("steady")
    assert share_asleep(run) > 0.3
    findings = by_line(run.check(status=1))
    assert list(findings) == [line_of("steady")]
    assert findings[line_of("steady")]["bytes_per_unit"] == pytest.approx(OBJECTS, rel=0.05)
    assert "__main__.kept" in findings[line_of("steady")]["holder"]["path"]
    assert bytes_of_line(run.diff("step:3001", "step:4001")["sites"]) == pytest.approx(
        1000 * OBJECTS, rel=0.07
    )
    peak = python_peak(stepleak, run)
    assert peak["bytes"] <= 1.02 * run.processes()[0].at("exit")[0].total("python").bytes
    assert bytes_of_line(peak["sites"]) == pytest.approx((START + 400) * OBJECTS, rel=0.05)


def test_a_leak_that_takes_over_from_a_ring_at_the_same_rate_has_its_own_line(track):
    assert list(by_line(track("leak_after_ring_fills", "2400").check(status=1))) == [
        line_of("leak_after_ring_fills")
    ]


def test_a_swept_cache_takes_no_share_of_a_leak_just_over_the_limit(track):
    name = "small_leak_beside_large_cache"
    finding = by_line(track(name, "2000").check(status=1))[line_of(name)]
    assert finding["bytes_per_unit"] == pytest.approx(25 * 208, rel=0.08)


def test_descriptors_that_pile_up_late_in_a_fast_loop_are_found(track):
    assert list(by_line(track("descriptors", str(START + 1000)).check(status=1))) == [line_of("descriptors")]


def test_a_surge_wakes_the_hooks_within_its_step(track):
    run = track("one_surge")
    assert share_asleep(run) > 0.7
    first = run.diff("step:4900", "step:5100")["sites"][0]
    assert line_of("one_surge") in (frame.get("line") for frame in first["frames"])
    assert first["bytes"] > 0.8 * 40_000 * 500


def test_a_late_chain_of_autograd_nodes_has_its_holder(track):
    run = track("chained_loss", "3000", python="torch-2.10")
    assert share_asleep(run, 1, 1000) > 0.5
    assert "__main__.other" in run.check(status=1)["findings"][0]["holder"]["path"]


def test_a_chain_that_a_sleep_has_broken_gets_its_holder_from_an_earlier_graph(track):
    name = "chained_loss_beside_objects"
    run = track(name, "1500", python="torch-2.10")
    assert share_asleep(run) > 0.3
    assert "__main__.other" in by_line(run.check(status=1))[line_of(name)]["holder"]["path"]


def test_a_second_leak_is_not_charged_to_the_first(track):
    run = track("second_leak", str(START + 1000))
    assert share_asleep(run) > 0.3
    rates = {line: one["bytes_per_unit"] for line, one in by_line(run.check(status=1)).items()}
    assert rates == pytest.approx({line_of("steady"): OBJECTS, line_of("second_leak"): 40 * 508}, rel=0.1)


@pytest.mark.parametrize(
    "name",
    [
        "steady_then_flat",
        "freed_at_two_thirds",
        "emptied_each_epoch",
        "python_ring",
        "malloc_ring",
        "garbage",
        "swept_cache",
    ],
)
def test_growth_that_ends_or_turns_over_passes(track, name):
    run = track(name)
    assert share_asleep(run) > 0
    run.check(status=0)


def test_what_is_freed_takes_the_charge_of_a_sleep_with_it(track):
    (process,) = track("freed_at_two_thirds").processes()
    held = [
        step.total("python", lambda site: any(frame.line == line_of("steady") for frame in site.frames)).bytes
        for step in (process.at("explicit_step")[3000], process.at("exit")[0])
    ]
    assert held == pytest.approx([1800 * OBJECTS, 0], abs=0.07 * 1800 * OBJECTS)


@pytest.mark.parametrize(("name", "rate"), [("growing_lists", 8000), ("large_objects", 20_000)])
def test_pythons_larger_blocks_keep_their_site_and_domain(track, name, rate):
    finding = by_line(track(name, "1500").check(status=1))[line_of(name)]
    assert (finding["domains"], finding["bytes_per_unit"]) == (["python"], pytest.approx(rate, rel=0.15))


def test_code_that_died_in_a_sleep_lends_no_name_to_new_code(stepleak, every_python):
    run = stepleak.preload(every_python, JOB, "new_code", "600")
    assert share_asleep(run) > 0.3
    for step in run.processes()[0].at("explicit_step"):
        large = (site.frames[0] for site, live in step.live.items() if site.frames and live.bytes >= 20_000)
        assert [frame.line for frame in large if frame.file == "made.py"] == [(step.number - 1) % 3 + 1]


def test_tracemalloc_may_start_in_a_sleep(track):
    finding = by_line(track("with_tracemalloc").check(status=1))[line_of("python_objects")]
    assert finding["bytes_per_unit"] == pytest.approx(OBJECTS, rel=0.1)


def test_a_child_that_is_forked_in_a_sleep_has_its_hooks(track):
    run = track("forks")
    assert share_asleep(run) > 0.7
    (mark,) = run.processes()[1].at("mark")
    assert (
        mark.total("python", lambda site: any(frame.line == line_of("forks") for frame in site.frames)).blocks
        >= 3000
    )


def test_work_after_the_steps_wakes_the_hooks_though_it_never_calls_malloc(track):
    run = track("only_objects_after_the_steps", "1500")
    assert share_asleep(run) > 0.5
    (process,) = run.processes()
    line = line_of("only_objects_after_the_steps")
    last = process.at("explicit_step")[-1]
    traced = last.total("python", lambda site: any(frame.line == line for frame in site.frames)).bytes
    assert traced > 0.7 * (last.total("python").bytes - process.at("explicit_step")[-2].total("python").bytes)


@pytest.mark.parametrize(("last_awake", "status"), [(60, 0), (20, 3)])
def test_a_run_that_slept_too_long_to_show_a_leak_is_not_clean(tmp_path, last_awake, status):
    writer = ProcessWriter()
    untraced = writer.site("heap")
    for step in range(1, 101):
        live = {untraced: (10**6 * (1 + step % 7), 1000)}
        writer.snapshot(live, coverage="selective" if step <= last_awake else "asleep")
    scenes.check(writer.end().save(tmp_path), status=status)
