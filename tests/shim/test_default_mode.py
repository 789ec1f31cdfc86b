"""The default mode leaves most blocks untraced, and still finds the site of a leak."""

import pytest


def leak_of(run, *options):
    [finding] = [finding for finding in run.check(*options, status=1)["findings"] if finding["gating"]]
    assert finding["sites"][0]["frames"][0]["function"] == "make_record"
    return finding


def test_a_kibibyte_per_step_is_seen_among_short_lived_blocks_of_the_same_call(stepleak, compiled):
    run = stepleak.run(compiled("shim/loop.c"), "steps=200", "keep=16")
    assert leak_of(run, "--max-growth", "512B/step")["bytes_per_unit"] == pytest.approx(1024, rel=0.02)


@pytest.mark.parametrize(("keep", "every"), [(128, 1), (300, 3), (300, 10)])
def test_a_muted_caller_that_starts_to_leak_late_is_traced_again(stepleak, compiled, keep, every):
    run = stepleak.run(compiled("shim/loop.c"), "steps=6000", "from=5000", f"keep={keep}", f"every={every}")
    finding = leak_of(run, "--max-growth", "1KiB/step")
    assert finding["bytes_per_unit"] == pytest.approx(64 * keep / every, rel=0.25)


def test_blocks_that_only_turn_untraced_start_no_audit(stepleak, compiled):
    def audited_steps(*settings):
        [process] = stepleak.run(compiled("shim/loop.c"), "steps=400", *settings).processes()
        return sum(step.coverage == "all" for step in process.at("explicit_step"))

    assert audited_steps("carry=600") == audited_steps()


def test_a_healthy_loop_is_hardly_ever_audited(stepleak, compiled):
    run = stepleak.run(compiled("shim/loop.c"), "steps=6000")
    [process] = run.processes()
    assert sum(step.coverage == "all" for step in process.at("explicit_step")) < 60
    assert run.check(status=0)["findings"] == []


def test_millions_of_kept_blocks_are_sampled_in_little_memory(stepleak, compiled):
    run = stepleak.run(compiled("shim/loop.c"), "steps=10000", "keep=300")
    assert leak_of(run)["bytes_per_unit"] == pytest.approx(64 * 300, rel=0.1)
    [process] = run.processes()
    assert process.snapshots[-1].total("heap").blocks == pytest.approx(3_000_000, abs=100)
    assert max(usage["shim_bytes", None] for usage in process.usage.values()) < 8 << 20


def test_a_program_without_steps_gets_snapshots_by_time(stepleak, compiled):
    [process] = stepleak.run(compiled("shim/loop.c"), "silent=1", "pause=5000", "keep=100").processes()
    blocks = [snapshot.total("heap").blocks for snapshot in process.at("time")]
    assert len(blocks) >= 10
    assert blocks == sorted(set(blocks))


def test_a_program_that_rarely_allocates_still_gets_them(stepleak, compiled):
    run = stepleak.run(compiled("shim/loop.c"), "silent=1", "steps=25", "blocks=1", "pause=40000")
    assert len(run.processes()[0].at("time")) >= 10
