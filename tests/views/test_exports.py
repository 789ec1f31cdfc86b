"""Each export is read back by the program or library that users would open it with."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

from support import samples
from support.programs import execute
from support.samples import FLAMEGRAPH, HOSTILE, LEAK_PER_STEP, WEIGHTS


@pytest.fixture(scope="module")
def export(module_stepleak):
    """Exports two ranks of 60 steps in 3 trials, with the same pid and hostile names."""
    dump = module_stepleak.folder / "dump"
    for rank, host in enumerate(("=cmd|node", "node")):
        samples.training(name=HOSTILE, trials=3, host=host, rank=rank, world_size=2).end().save(dump)

    def exported(name, *options):
        module_stepleak("export", dump, "--format", name, "-o", name, *options)
        return module_stepleak.folder / name

    return exported


def pprof(profile, *options):
    env = {"PPROF_TMPDIR": profile.parent, "GOCACHE": None}
    result = execute("go", "tool", "pprof", *options, profile, env=env)
    assert result.stderr == ""
    return result.stdout


def test_pprof_shows_live_bytes_and_growth_by_line(export):
    live = pprof(export("pprof"), "-top", "-lines", "-unit=B", "-tagfocus=domain=cpu_tensor")
    assert re.search(rf"^\s*{2 * WEIGHTS}B .* build /job/train.py:3$", live, re.MULTILINE)
    assert re.search(rf"^\s*{2 * 60 * LEAK_PER_STEP}B .* libtorch.so\+0x1234", live, re.MULTILINE)

    growth = export("pprof", "--from", "step:10", "--to", "step:30", "--ranks", "1")
    assert f"of {20 * LEAK_PER_STEP}B total" in pprof(growth, "-top", "-unit=B")
    assert "of 20 total" in pprof(growth, "-top", "-inuse_objects")
    backwards = export("pprof", "--from", "step:30", "--to", "step:10", "--ranks", "1")
    assert f"-{20 * LEAK_PER_STEP}B" in pprof(backwards, "-top", "-unit=B")


def test_flamegraph_draws_the_folded_stacks(export):
    folded = export("folded", "--from", "step:10")
    stack, size = folded.read_text().removesuffix("\n").rsplit(" ", 1)
    assert int(size) == 2 * 50 * LEAK_PER_STEP
    assert [frame[:16] for frame in stack.split(";")] == [
        *("cpu_tensor", "train.py:12 in m", "train.py:7 in ke", "torch/linear.py:", "libtorch.so+0x12")
    ]
    drawn = execute("perl", FLAMEGRAPH, "--countname=bytes", folded)
    titles = [title.text for title in ElementTree.fromstring(drawn.stdout).iterfind(".//{*}title")]
    assert drawn.stderr == "" and "all (5,000,000 bytes, 100%)" in titles


def test_perfetto_has_counters_steps_trials_and_marks(export):
    trace = perfetto.Trace.FromString(export("perfetto").read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size

    tracks, events = {}, {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            continue
        event = packet.track_event
        track = tracks[event.track_uuid]
        assert (event.type == event.TYPE_COUNTER) == (track.counter.unit == track.counter.UNIT_SIZE_BYTES)
        events.setdefault((tracks[track.parent_uuid].name, track.name), []).append(packet)
    assert all(one == sorted(one, key=lambda packet: packet.timestamp) for one in events.values())

    def of_rank_1(track):
        return [packet.track_event for packet in events["rank 1 main, pid 100 on node", track]]

    tensors = [event.counter_value for event in of_rank_1("cpu_tensor")]
    assert tensors == [0] + [WEIGHTS + step * LEAK_PER_STEP for step in range(1, 61)]
    assert [event.name for event in of_rank_1("steps")[::2]] == [f"step {step}" for step in range(1, 61)]
    slices = [perfetto.TrackEvent.TYPE_SLICE_BEGIN, perfetto.TrackEvent.TYPE_SLICE_END]
    assert [event.type for event in of_rank_1("trials")] == slices * 3
    assert of_rank_1("marks")[0].name.startswith("half </script>")
    assert len(of_rank_1("resident")) == 60


def test_csv_has_a_row_per_snapshot_and_no_formula(export):
    rows = list(csv.DictReader(io.StringIO(export("csv").read_text()), strict=True))
    steps = [row for row in rows if row["rank"] == "0" and row["boundary"] == "update"]
    assert [(int(row["step"]), int(row["trial"]), int(row["cpu_tensor"])) for row in steps] == [
        (step, (step + 19) // 20, WEIGHTS + step * LEAK_PER_STEP) for step in range(1, 61)
    ]
    assert int(steps[0]["resident"]) == 20_000_000 + LEAK_PER_STEP
    assert {row["host"] for row in rows} == {"'=cmd|node", "node"}
    assert all(None not in row and None not in row.values() for row in rows)


def test_wrong_usage_names_the_remedy(stepleak, tmp_path):
    dump = samples.training().end().save(tmp_path / "dump")
    assert "did you mean 'pprof'" in stepleak("export", dump, "-f", "prof", status=2).stderr
    assert "whole run" in stepleak("export", dump, "-f", "csv", "--to", "end", status=2).stderr
    assert "steps 1 to 60" in stepleak("export", dump, "-f", "folded", "--to", "step:99", status=2).stderr
    (tmp_path / "empty").mkdir()
    assert "nothing was recorded" in stepleak("export", "empty", "-f", "csv", status=2).stderr
