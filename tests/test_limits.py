"""Past its stated limits the analyzer refuses, within 1 GiB of address space and a cap on CPU time."""

import resource
import struct

import pytest

from support import samples
from support.dumpwriter import ProcessWriter, encode, framed

MIB = 1 << 20


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MIB, 1024 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.fixture
def check(stepleak):
    def capped(dump, status):
        result = stepleak("check", dump, "--all", status=status, preexec_fn=cap)
        text = " ".join((result.stdout + result.stderr).split())
        assert "out of memory" not in text
        return text

    return capped


def test_a_record_over_16_mib_is_skipped(check, tmp_path):
    writer = samples.training(leak=0)
    writer.data += framed("usage", bytes(16 * MIB + 1))
    assert "is damaged" in check(writer.end().save(tmp_path / "dump"), 3)


def test_many_false_starts_of_large_records_are_given_up(check, tmp_path):
    writer = samples.training(leak=0)
    writer.data += struct.pack("<BBII", 0xA7, 8, 16 * MIB, 0) * (2 * MIB)
    assert "is damaged" in check(writer.end().save(tmp_path / "dump"), 3)


def test_a_stack_over_1024_frames_is_refused(check, tmp_path):
    writer = samples.training(leak=0)
    writer.site("heap", *[("recurse", "train.py", 1)] * 1025)
    assert "deeper than 1,024 frames" in check(writer.end().save(tmp_path / "dump"), 3)


def test_a_file_that_would_take_too_much_memory_is_refused(check, tmp_path):
    writer = ProcessWriter(version=1)
    # Two million sites in each record, whose ids differ in their three low bytes.
    rows = bytearray(7 << 21)
    for place in range(3):
        digits = b"".join(bytes([0x80 | digit]) * 128**place for digit in range(128))
        rows[place::7] = digits * 128 ** (2 - place)
    for high_byte in range(1, 4):
        rows[3::7] = bytes([high_byte]) * (1 << 21)
        writer.data += framed("sites", bytes(rows))
    assert "would take more than 768 MiB" in check(writer.end().save(tmp_path / "dump"), 2)


TYPE = (1, 0, 0, 0, 0, 0)
GRAPHS = {
    "nodes": lambda: [encode(0, *TYPE, 4_000_001), bytes(3 * 4_000_001)],
    "edges": lambda: [encode(0, *TYPE, 1, 0, 0), *[b"\1\0" * 4_000_001] * 4],
    "bytes": lambda: [bytes(15 * MIB)] * 18,
}


@pytest.mark.parametrize("excess", GRAPHS)
def test_a_graph_over_a_limit_is_left_out_and_the_leak_still_gates(check, tmp_path, excess):
    writer = samples.training()
    samples.add_graph(writer.snapshot({}, "request"), *GRAPHS[excess]())
    dump = writer.end().save(tmp_path / "dump")
    assert "graph" in check(dump, 1).partition("Warning:")[2]
    (dump / writer.name).unlink()


def number(value):
    return struct.pack("<Q", value)


HEAD = b"STEPPACK" + number(1)
PACKS = {
    "the size of its symbols": HEAD + number(64 * MIB + 1),
    "the number of its files": HEAD + number(0) + number((1 << 17) + 1),
    "the length of a name": HEAD + number(0) + number(1) + number(256),
    "the unpacked size of a file": HEAD + number(0) + number(1) + samples.sized(b"a") + number(256 * MIB + 1),
}


@pytest.mark.parametrize("what", PACKS)
def test_a_pack_over_a_limit_is_refused_before_it_is_unpacked(check, tmp_path, what):
    text = check(samples.compress(PACKS[what] + bytes(MIB), tmp_path / "bomb.steppack"), 2)
    assert what in text and "over the limit" in text


def test_a_compression_window_over_128_mib_is_refused(check, tmp_path):
    two_gib_window = b"\x28\xb5\x2f\xfd\x00" + bytes([(31 - 10) << 3])
    (tmp_path / "bomb.steppack").write_bytes(two_gib_window + b"\1\0\0")
    assert "window is over the limit" in check(tmp_path / "bomb.steppack", 2)
