"""How one process is judged, on made-up dumps."""

import random

import pytest

from support.dumpwriter import ProcessWriter
from support.scenes import check, flat, gating, job, leak, line, play, start_trial

MB = 10**6


@pytest.mark.parametrize(("size", "status"), [(4096, 0), (4097, 1)])
def test_growth_gates_only_over_the_limit_and_is_reported_either_way(tmp_path, size, status):
    report = check(job({7: leak(size), 8: flat}).end().save(tmp_path), status=status)
    assert [(f["bytes_per_unit"], f["gating"]) for f in report["findings"]] == [(size, bool(status))]
    assert report["verdict"] == ("clean", "leak")[status]
    assert report["sensitivity"] == {"step": 16}


def test_max_growth_moves_the_limit_of_its_unit_alone(tmp_path):
    job({7: leak(500)}).end().save(tmp_path)
    check(tmp_path, "--max-growth", "256B/trial", status=0)
    assert gating(check(tmp_path, "--max-growth", "256B/step", status=1)) == [(7, "step", 500)]


@pytest.mark.parametrize(
    ("count", "size", "status"), [(5, 3000, 0), (6, 3000, 1), (1000, 12, 0), (1500, 12, 1)]
)
def test_small_findings_gate_once_together_they_pass_four_limits(tmp_path, count, size, status):
    writer = job({number: leak(size) for number in range(count)}, steps=20)
    report = check(writer.end().save(tmp_path), status=status)
    assert sum(f["bytes_per_unit"] for f in report["findings"]) == count * size


@pytest.mark.parametrize(("steps", "status"), [(19, 3), (20, 1)])
def test_a_verdict_needs_twenty_steps(tmp_path, steps, status):
    report = check(job({7: leak(MB)}, steps).end().save(tmp_path), status=status)
    assert report["findings"][0]["bytes_per_unit"] == MB
    assert any("too few steps (19)" in gap for gap in report["gaps"]) == (status == 3)


@pytest.mark.parametrize(("live", "status"), [(flat, 3), (leak(MB), 1)])
def test_a_killed_run_is_a_leak_or_inconclusive(tmp_path, live, status):
    report = check(job({7: live}).save(tmp_path), status=status)
    assert not report["processes"][0]["complete"]
    assert "killed" in report["gaps"][0]


@pytest.mark.parametrize(
    ("severity", "status", "listed"), [(0, 0, "warnings"), (1, 3, "gaps"), (2, 3, "gaps")]
)
def test_a_problem_that_hides_memory_never_passes(tmp_path, severity, status, listed):
    writer = job({7: flat}).record("problem", severity, "the table is full").end()
    assert "the table is full" in check(writer.save(tmp_path), status=status)[listed][0]


def test_a_leak_that_starts_late_has_its_own_rate_and_stretch(tmp_path):
    writer = job({7: lambda step: leak(8192)(max(step - 5000, 0))}, steps=6000)
    (finding,) = check(writer.end().save(tmp_path), status=1)["findings"]
    assert (finding["bytes_per_unit"], finding["to"]) == (8192, 6000)
    assert 5000 <= finding["from"] <= 5020


def test_a_leak_of_three_epochs_counts_the_one_after_the_last_step(tmp_path):
    writer = ProcessWriter()
    site = line(writer, 7)
    play(writer, {site: lambda step: leak(MB)((step - 1) // 40)}, 120)
    writer.snapshot({site: (3 * MB, 3)}, "exit").record("end", 1)
    assert gating(check(writer.save(tmp_path), status=1)) == [(7, "step", MB / 40)]


def test_a_filled_cache_is_listed_as_levelled_off(tmp_path):
    report = check(job({7: lambda step: leak(MB)(min(step, 64))}).end().save(tmp_path), status=0)
    assert report["levelled_off"] == [{"where": "train.py:7", "bytes": 63 * MB, "unit": "step", "until": 64}]


def test_growth_spread_over_one_off_sites_of_a_line_is_one_leak(tmp_path):
    writer, dice = ProcessWriter(), random.Random(0)
    batch = line(writer, 7)
    for step in range(100):
        generated = writer.site("heap", ("forward", f"<generated {step}>", 1), ("train", "train.py", 7))
        writer.snapshot({generated: (9000, 3), batch: (dice.randrange(10 * MB), 1)})
    assert gating(check(writer.end().save(tmp_path), status=1)) == [(7, "step", 9000)]


def test_three_evenly_spaced_copies_from_different_lines_are_no_leak(tmp_path):
    copies = {at: lambda step, at=at: (MB, 4) if step >= at else (0, 0) for at in (30, 60, 90)}
    assert check(job(copies).end().save(tmp_path), status=0)["findings"] == []


def test_a_buffer_that_two_lines_take_turns_to_grow_is_a_leak(tmp_path):
    def on_turn(turn):
        return lambda step: (step * MB, 1) if step // 3 % 2 == turn else (0, 0)

    report = check(job({7: on_turn(0), 8: on_turn(1)}).end().save(tmp_path), status=1)
    assert gating(report) == [(8, "step", MB)]


@pytest.mark.parametrize("source_is_traced", [True, False])
def test_a_buffer_being_overwritten_is_a_transfer_and_hides_no_leak(tmp_path, source_is_traced):
    writer = ProcessWriter(exact=False)
    source = line(writer, 3) if source_is_traced else writer.site("heap")
    sites = {source: lambda step: leak(50_000)(1000 - step), line(writer, 7): leak(50_000)}
    play(writer, sites | {line(writer, 9): leak(8000)})
    assert gating(check(writer.end().save(tmp_path), status=1)) == [(9, "step", 8000)]


def test_growth_beside_a_faster_loss_is_inconclusive_and_has_not_levelled_off(tmp_path):
    report = check(
        job({3: lambda step: leak(MB)(1000 - step), 7: leak(MB // 2)}).end().save(tmp_path), status=3
    )
    assert report["levelled_off"] == []
    assert report["gaps"][0].startswith("train.py:7 gains 500 kB per step while train.py:3 loses")


def test_a_one_off_jump_takes_no_part_of_its_lines_growth(tmp_path):
    writer = ProcessWriter()

    def once(name, step, size):
        site = writer.site("heap", (name, "/env/site-packages/library.py", 1), ("train", "train.py", 7))
        return {site: lambda now: (size, 1) if now >= step else (0, 0)}

    sites = once("load", 50, 5 * MB)
    for step in range(1, 101):
        sites |= once(f"kernel{step}", step, 5000)
    (finding,) = check(play(writer, sites).end().save(tmp_path), status=1)["findings"]
    assert finding["bytes_per_unit"] == pytest.approx(5000, rel=0.02)
    assert "load" not in [site["frames"][0]["function"] for site in finding["sites"]]


def test_a_leak_a_little_faster_than_a_loss_is_their_difference(tmp_path):
    writer = job({3: lambda step: leak(MB)(1000 - step), 7: leak(1_200_000)})
    assert gating(check(writer.end().save(tmp_path), status=1)) == [(7, "step", 200_000)]


@pytest.mark.parametrize("seed", range(8))
def test_overwriting_a_buffer_of_ragged_items_is_no_leak(tmp_path, seed):
    sizes = random.Random(seed)
    old, new = ([sizes.randrange(MB // 2, MB) for _ in range(300)] for _ in range(2))
    sites = {3: lambda step: (sum(old[step:]), 300 - step), 7: lambda step: (sum(new[:step]), step)}
    # Only an object graph could say that both have one holder.
    check(job(sites, steps=20 + 10 * seed).end().save(tmp_path), status=3)


@pytest.mark.parametrize(
    ("lost", "gained", "gates"),
    [
        pytest.param(50_000, {"cpu_tensor": [50_000]}, False, id="arrays become tensors"),
        pytest.param(50_000, {"cpu_tensor": [25_000, 25_000]}, False, id="on two lines"),
        pytest.param(50_000, {"cpu_tensor": [30_000], "python": [20_000]}, False, id="in two domains"),
        pytest.param(10**6, {"mmap": [1_240_000]}, True, id="what is left over still grows"),
        pytest.param(10**6, {"mmap": [500_000, 500_000, 8000]}, True, id="a small leak beside it stays"),
        pytest.param(500_000, {"cpu_tensor": [50_000]}, True, id="using up a data set hides no leak"),
        pytest.param(50_000, {"cpu_tensor": [50_000], "heap": [50_000]}, True, id="a loss counts once"),
        pytest.param(50_000, {"cuda_tensor": [50_000]}, True, id="the device does fill up"),
    ],
)
def test_a_transfer_may_cross_the_domains_of_the_host(tmp_path, lost, gained, gates):
    writer = ProcessWriter()
    sites = {line(writer, 3): lambda step: leak(lost)(1000 - step)}
    for domain, sizes in gained.items():
        device = 0 if domain == "cuda_tensor" else None
        sites |= {
            line(writer, 7 + index, domain, device=device): leak(size) for index, size in enumerate(sizes)
        }
    assert bool(gating(check(play(writer, sites).end().save(tmp_path), status=1 if gates else 3))) == gates


def test_a_job_that_never_gets_past_its_imports_is_inconclusive(tmp_path):
    writer = ProcessWriter(exact=False)
    play(writer, {writer.site("python"): leak(10**6)}, 18, boundary="time", coverage="none", elapsed_ns=10**9)
    writer.snapshot({}, "exit", coverage="none").record("end", 2)
    assert "were not traced" in check(writer.save(tmp_path), status=3)["gaps"][0]


def test_untraced_growth_is_a_finding_that_asks_for_exact_mode(tmp_path):
    writer = ProcessWriter(exact=False)
    play(writer, {writer.site("python"): leak(9000)}, coverage="selective")
    report = check(writer.end().save(tmp_path), status=1)
    assert gating(report) == [(None, "step", 9000)]
    assert "--exact" in report["findings"][0]["advice"]


def test_a_run_that_never_traced_small_blocks_and_swings_widely_is_inconclusive(tmp_path):
    writer = ProcessWriter(exact=False)
    play(writer, {writer.site("heap"): lambda step: (step % 2 * MB, 50)}, coverage="none")
    report = check(writer.end().save(tmp_path), status=3)
    assert report["sensitivity"]["step"] > 4096


def test_a_process_that_slept_from_its_imports_to_its_exit_hides_nothing(tmp_path):
    writer = ProcessWriter(exact=False)
    site = writer.site("python")
    for size, elapsed_ns in ((MB, 10**7), (2 * MB, 10**8), (4 * MB, 13 * 10**9)):
        writer.snapshot({site: (size, size // 64)}, "time", coverage="none", elapsed_ns=elapsed_ns)
    assert check(writer.end().save(tmp_path), status=0)["gaps"] == []


def sweep(folder, size_at_last_step, size_at_start, trials=3, steps=10):
    writer = ProcessWriter()
    site = line(writer, 7, "cpu_tensor")
    for trial in range(1, trials + 1):
        start_trial(writer, {site: size_at_start(trial)})
        play(writer, {site: lambda _step, trial=trial: size_at_last_step(trial)}, steps)
    return writer.end().save(folder)


@pytest.mark.parametrize("trials", [3, 12])
def test_a_model_kept_per_trial_is_stated_per_trial(tmp_path, trials):
    report = check(sweep(tmp_path, leak(MB), lambda trial: leak(MB)(trial - 1), trials), status=1)
    assert gating(report) == [(7, "trial", MB)]
    assert report["processes"][0]["trials"] == trials


@pytest.mark.parametrize(
    ("at_last_step", "at_start"),
    [
        pytest.param(leak(MB), lambda _: (0, 0), id="ever deeper models"),
        pytest.param(lambda n: (n * MB, 4), lambda n: ((n - 1) * MB, 4 * (n > 1)), id="ever wider models"),
        pytest.param(lambda n: leak(MB)(min(n, 2)), lambda n: leak(MB)(min(n - 1, 1)), id="the best is kept"),
    ],
)
@pytest.mark.parametrize("trials", [3, 6])
def test_healthy_sweeps_pass(tmp_path, at_last_step, at_start, trials):
    assert check(sweep(tmp_path, at_last_step, at_start, trials), status=0)["findings"] == []


@pytest.mark.parametrize(("early_free", "full_at", "status"), [(6, 8, 1), (8, 8, 1), (None, 7, 0)])
def test_a_buffer_that_one_last_step_lacks_hides_no_leak_per_trial(tmp_path, early_free, full_at, status):
    writer = ProcessWriter()
    site = line(writer, 7)
    for trial in range(1, 9):
        start_trial(writer, {site: leak(MB)(min(trial - 1, full_at))})
        play(writer, {site: lambda _, trial=trial: leak(MB)(min(trial, full_at) + 1)}, steps=9)
        writer.snapshot({site: leak(MB)(min(trial, full_at) + (trial != early_free))})
    assert gating(check(writer.end().save(tmp_path), status=status)) == [(7, "trial", MB)] * status


@pytest.mark.parametrize(("at_exit", "status"), [(3, 1), (0, 1), (2, 0)])
def test_trials_without_steps_are_compared_at_their_starts_and_the_exit(tmp_path, at_exit, status):
    writer = ProcessWriter()
    site = line(writer, 7)
    for trial in range(3):
        start_trial(writer, {site: leak(MB)(trial)})
    writer.snapshot({site: leak(MB)(at_exit)}, "exit").record("end", 1)
    assert gating(check(writer.save(tmp_path), status=status)) == [(7, "trial", MB)] * status


def test_growth_per_step_stays_per_step_across_trials_and_within_each(tmp_path):
    writer = ProcessWriter()
    kept, freed = line(writer, 7), line(writer, 8)
    for trial in range(4):
        start_trial(writer, {freed: (0, 0)})
        play(writer, {kept: lambda step, done=30 * trial: leak(9000)(done + step), freed: leak(MB)}, 30)
    report = check(writer.end().save(tmp_path), status=1)
    assert gating(report) == [(8, "step", MB), (7, "step", 9000)]
    assert [finding.get("phase") for finding in report["findings"]] == ["trial", None]


def test_boundaries_are_named_and_can_be_overridden(tmp_path):
    writer = ProcessWriter()
    site = line(writer, 7)
    for update in range(1, 31):
        writer.snapshot({}, "mark", label="round")
        writer.snapshot({}, "forward").snapshot({site: leak(MB)(update)}, "forward").snapshot({})
    report = check(writer.end().save(tmp_path), status=1)
    assert report["processes"][0]["step_boundary"] == "optimizer updates"
    assert gating(report) == [(7, "step", MB)]
    assert gating(check(tmp_path, "--steps", "forward", status=1)) == [(7, "step", MB / 2)]
    assert gating(check(tmp_path, "--trials", "mark:round", status=1)) == [(7, "trial", MB)]
    assert "after the warm-up" in check(tmp_path, "--warm-up", "15", status=3)["gaps"][0]


@pytest.mark.parametrize(("ticks", "live", "status"), [(90, leak(MB), 3), (110, flat, 0), (110, leak(MB), 1)])
def test_a_program_without_steps_is_judged_after_ten_seconds(tmp_path, ticks, live, status):
    writer = job({7: live}, ticks, boundary="time", elapsed_ns=10**8)
    assert gating(check(writer.end().save(tmp_path), status=status)) == [(7, "second", 10 * MB)] * (
        status == 1
    )


def test_memory_freed_just_before_the_exit_hides_no_leak(tmp_path):
    writer = job({7: lambda tick: leak(MB)(tick * (tick <= 115))}, 120, boundary="time", elapsed_ns=10**8)
    assert gating(check(writer.end().save(tmp_path), status=1)) == [(7, "second", 10 * MB)]


def test_a_long_stretch_after_the_last_step_is_judged_by_time(tmp_path):
    writer = job({7: flat})
    play(writer, {line(writer, 9): leak(MB)}, 30, boundary="time", elapsed_ns=10**9)
    assert gating(check(writer.end().save(tmp_path), status=1)) == [(9, "second", MB)]


@pytest.mark.parametrize(("live", "is_noted"), [(leak(MB), True), (lambda _: (30 * MB, 30), False)])
def test_a_short_stretch_after_the_last_step_gets_a_note_if_it_keeps_growing(tmp_path, live, is_noted):
    writer = job({7: flat})
    play(writer, {line(writer, 9): live}, 30, boundary="time", elapsed_ns=10**8)
    notes = check(writer.end().save(tmp_path), status=0)["notes"]
    assert ["train.py:9 piles up 30.0 MB after the last step" in note for note in notes] == [True] * is_noted


def test_slow_imports_are_no_leak(tmp_path):
    writer = ProcessWriter()
    site = writer.site("heap", ("_load", "<frozen importlib._bootstrap>", 1), ("<module>", "train.py", 1))
    play(writer, {site: leak(MB)}, 15, boundary="time", elapsed_ns=10**9)
    assert check(writer.end().save(tmp_path), status=0)["findings"] == []


def test_ids_survive_moved_lines_and_folders_and_tell_lines_apart(tmp_path):
    def ids(folder, first_line, sizes):
        writer = ProcessWriter()
        sites = [writer.site("heap", ("train", f"/{folder}/train.py", first_line + n)) for n in range(2)]
        play(writer, {site: leak(size) for site, size in zip(sites, sizes, strict=True)})
        findings = check(writer.end().save(tmp_path / folder), status=1)["findings"]
        return {f["sites"][0]["frames"][0]["line"] - first_line: f["id"] for f in findings}

    before = ids("here", 9, (9000, 9100))
    assert ids("there", 40, (9100, 9000)) == before
    assert len(set(before.values())) == 2


def test_library_lines_merge_under_the_line_of_the_user(tmp_path):
    writer = ProcessWriter(library_path="/opt/libs")
    files = ("/opt/libs/a.py", "/env/site-packages/torch/b.py", "/usr/lib/python3.11/c.py")
    play(
        writer, {writer.site("heap", ("f", file, 1), ("train", "train.py", 7)): leak(3000) for file in files}
    )
    report = check(writer.end().save(tmp_path), status=1)
    assert gating(report) == [(7, "step", 9000)]
    assert {site["frames"][0]["file"] for site in report["findings"][0]["sites"]} == {
        "a.py",
        "torch/b.py",
        "c.py",
    }


def test_no_note_or_warning_is_cut(stepleak, tmp_path):
    writer = ProcessWriter()
    saving = {line(writer, number): leak(MB) for number in range(1, 31)}
    play(writer, {writer.site("heap", (f"/gone/lib{number}.so", 0x10)): leak(MB) for number in range(30)})
    play(writer, saving, steps=30, boundary="time")
    report = check(writer.end().save(tmp_path), status=1)
    assert sum("after the last step" in note for note in report["notes"]) == 30
    assert sum("is missing" in warning for warning in report["warnings"]) == 30
    assert "Note: 27 more, which --all lists" in stepleak("report", tmp_path).stdout


def test_a_total_that_rises_until_the_end_is_not_clean_without_a_trend_on_any_line(tmp_path):
    def uneven(tick):
        return MB * (tick // 5 if tick < 40 else 8 + tick // 38), 1

    report = check(job({7: uneven}, 152, "time", 10**8).end().save(tmp_path), status=3)
    assert "until the end, but on no line steadily" in report["gaps"][0]
    assert report["levelled_off"] == []


def test_sites_of_one_line_that_take_turns_have_the_rate_of_the_whole(tmp_path):
    writer = ProcessWriter()
    frame = ("train", "train.py", 7)
    threads = [writer.site("heap", frame, ("thread", "train.py", 20 + number)) for number in range(5)]
    turns = [0] * 55 + [1] * 55 + [2] * 55 + [3] * 85 + [4] * 50
    for step in range(1, len(turns) + 1):
        writer.snapshot(
            {site: leak(30_000)(turns[:step].count(number)) for number, site in enumerate(threads)}
        )
    (finding,) = check(writer.end().save(tmp_path), status=1)["findings"]
    assert (finding["bytes_per_unit"], finding["from"]) == (pytest.approx(30_000), pytest.approx(2, abs=2))


@pytest.mark.parametrize(
    ("steps", "size", "status"),
    [
        ((20, 245, 363, 399), 32 << 20, 1),
        ((117, 248, 282), 32 << 20, 1),
        ((84, 127, 371, 381), 32 << 20, 1),
        ((84, 127, 371, 381), 1 << 20, 0),
        ((5, 20, 245, 363), 32 << 20, 0),
        ((60, 70, 150, 200), 32 << 20, 0),
    ],
)
def test_huge_blocks_pile_up_at_uneven_steps(tmp_path, steps, size, status):
    def live(step):
        blocks = 1 + sum(step >= one for one in steps)
        return blocks * size, blocks

    report = check(job({7: live}, 500).end().save(tmp_path), status=status)
    assert gating(report) == [(7, "step", pytest.approx(len(steps) * size / 500, rel=0.25))] * status


def test_a_few_large_blocks_that_are_freed_only_at_the_end_fail(stepleak, python_for):
    program = """if True:
        import ctypes
        process = ctypes.CDLL(None)
        process.malloc.restype, process.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        hidden = []
        for step in range(200):
            if step % 10 == 0:
                hidden.append(-process.malloc(10**6))
            process.stepleak_step()
        for address in hidden:
            process.free(-address)
    """
    finding = stepleak.run(python_for("3.12"), "-c", program).check(status=1)["findings"][0]
    assert finding["bytes_per_unit"] == pytest.approx(10**5, rel=0.2)
