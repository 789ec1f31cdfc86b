"""Missing, empty, truncated, damaged, newer and hostile dumps."""

import os
import random
import struct

import pytest

from support import dumpfile
from support.dumpwriter import ProcessWriter, encode, framed, signed
from support.scenes import check, flat, gating, job, leak, line, play

MB = 10**6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"STEP", "is truncated"),
        (dumpfile.HEADER + b"\xa7\x01", "is truncated"),
        (dumpfile.HEADER + b"rubbish" * 9, "is damaged"),
        (b"PK\x03\x04 an archive", "not a stepleak dump"),
        (b"STEPLEAK" + struct.pack("<I", 99), "newer format version 99"),
    ],
)
def test_an_unusable_file_is_an_error_alone_and_a_gap_beside_others(stepleak, tmp_path, content, cause):
    (tmp_path / "bad.stepleak").write_bytes(content)
    assert cause in stepleak("check", tmp_path, status=2).stderr
    assert cause in check(job({7: flat}).end().save(tmp_path), status=3)["gaps"][0]


def test_a_missing_folder_is_an_error_and_an_empty_one_inconclusive(stepleak, tmp_path):
    assert "does not exist" in stepleak("check", "nowhere", status=2).stderr
    assert "nothing was recorded" in check(tmp_path, status=3)["gaps"][0]


def test_a_pipe_in_the_folder_is_refused_without_waiting(stepleak, tmp_path):
    os.mkfifo(tmp_path / "pipe.stepleak")
    assert "not a regular file" in stepleak("check", tmp_path, status=2, timeout=20).stderr


def test_the_intact_records_around_damage_still_show_the_leak(tmp_path):
    writer = job({7: leak(MB)}).end()
    middle = len(writer.data) // 2
    writer.data[middle : middle + 100] = b"\xa7" * 100
    report = check(writer.save(tmp_path), status=1)
    assert gating(report) == [(7, "step", pytest.approx(MB, rel=0.05))]
    assert "is damaged" in report["gaps"][0]
    assert not report["processes"][0]["complete"]


def test_no_cut_or_changed_byte_passes_or_crashes(stepleak, tmp_path):
    writer = job({7: flat}, 25).end()
    whole, dice = bytes(writer.data), random.Random(0)
    check(writer.save(tmp_path), status=0)
    for position in [*dice.sample(range(len(whole)), 40), len(whole) - 1]:
        flipped = whole[:position] + bytes([whole[position] ^ 1 << dice.randrange(8)]) + whole[position + 1 :]
        for writer.data in (whole[:position], flipped):
            assert stepleak("check", writer.save(tmp_path), status=None).returncode in (2, 3), position


@pytest.mark.parametrize(
    "record",
    [
        pytest.param(("stacks", 50, 50, 1), id="a stack that loops"),
        pytest.param(("stacks", *(f for n in range(50, 1100) for f in (n + 1, n, 1))), id="a stack too deep"),
        pytest.param(("sites", 50, 99, 0), id="an undeclared pool"),
        pytest.param(("pool", 50, 99, "jax", 4, "", ""), id="an undeclared resource"),
        pytest.param(("snapshot", 500, 1, 99, 1, 0, 2, ""), id="an undeclared kind of step"),
        pytest.param(("usage", 1, 0), id="a gauge without a value"),
        pytest.param(("snapshot", 500, 1, 1, 101, 0, 2, "", 77, 2, 2), id="an undefined site"),
        pytest.param(("snapshot", 500, 1, 1, 101, 0, 2, "", 1, signed(2**62), 2), id="an absurd size"),
        pytest.param(("snapshot", 1, 1, 1, 1, 0, 2, ""), id="a snapshot out of order"),
    ],
)
def test_a_senseless_record_with_a_good_checksum_counts_as_damage(tmp_path, record):
    writer = job({7: flat}).record(*record).record("end", 1)
    assert "is damaged" in check(writer.save(tmp_path), status=3)["gaps"][0]


def test_a_file_too_large_to_hold_whole_is_thinned_and_still_judged(stepleak, tmp_path):
    writer, steps = ProcessWriter(), 300_000
    leaking, *busy = (line(writer, number) for number in range(121))
    # Held whole, these 36 million changes would pass the analyzer's limit.
    churn = [encode(*(field for site in busy for field in (site, size, 2))) for size in (2, 4)]
    update = writer.boundary_fields("update")
    for step in range(1, steps + 1):
        head = encode(step, *update, step, step, 2, "", leaking, signed(step * 8192), signed(step))
        writer.data += framed("snapshot", head + churn[step % 2])
    report = check(writer.record("end", 1).save(tmp_path), status=1)
    assert gating(report) == [(0, "step", pytest.approx(8192, rel=0.01))]
    assert (report["processes"][0]["steps"], report["gaps"]) == (steps, [])
    assert "has no snapshot" in stepleak("diff", tmp_path, "step:1", f"step:{steps - 1}", status=2).stderr
    (tmp_path / writer.name).unlink()


def test_names_from_the_job_cannot_drive_the_terminal(stepleak, tmp_path):
    writer = ProcessWriter()
    site = writer.site("heap", (b"\x1b[2J\xff\xc2\x9bname\n\xe2\x80\xae", "train\r.py", 7))
    play(writer, {site: leak(MB)}).end().save(tmp_path)
    for command in (("report", tmp_path), ("diff", tmp_path, "step:1", "step:9")):
        assert r"train\x0d.py:7 in \x1b[2J\xff\u009bname\x0a\u202e" in stepleak(*command).stdout
        assert stepleak(*command, "--format", "json").stdout.isascii()
