"""The tests' own reader and writer agree with each other and with the format's page."""

import pytest

from support import dumpfile
from support.dumpwriter import ProcessWriter, encode, signed


def test_numbers_are_leb128_and_zigzag():
    assert encode(624485, signed(-2), "é") == bytes.fromhex("e58e26 03 02c3a9")


def test_a_snapshot_keeps_the_sites_that_did_not_change(tmp_path):
    writer = ProcessWriter(rank=3)
    log = writer.site("heap", ("libc.so.6", 0x1234), ("train", "train.py", 20))
    writer.snapshot({log: (300, 2)}).snapshot({writer.site("heap"): (-100, -1)})
    (process,) = dumpfile.read_dump(writer.end(status=7).save(tmp_path))
    last = process.at("update")[-1]
    assert (process.properties["rank"], process.exit_status, last.number) == ("3", 7, 2)
    assert last.total("heap") == (200, 1)
    assert [frame.line for site in last.live for frame in site.frames] == [0x1234, 20]


def test_a_cut_file_is_read_and_a_damaged_one_is_refused():
    data = ProcessWriter(rank=0).data
    assert len(list(dumpfile.split_records(data[:-1]))) == 1
    with pytest.raises(ValueError, match="damaged"):
        list(dumpfile.split_records(data[:-1] + b"!"))
