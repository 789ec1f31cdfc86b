import json
import shutil

import pytest

from support import samples


def without_paths(text):
    report = json.loads(text)
    return {key: report[key] for key in ("verdict", "processes", "findings")}


def test_a_pack_reads_like_its_dump_after_the_program_is_gone(stepleak, compiled, tmp_path):
    program = shutil.copy(compiled("views/looper.c"), tmp_path / "looper")
    dump = stepleak.run(program, flags=["--exact"]).dump
    commands = [("diff", "step:10", "step:30"), ("export", "--format", "folded"), ("peak",)]
    before = [stepleak(name, dump, *rest).stdout for name, *rest in commands]
    report = stepleak("report", dump, "--format", "json").stdout
    assert "keep_a_block" in report

    stepleak("pack", dump)
    pack = tmp_path / f"{dump.name}.steppack"
    assert pack.stat().st_mode & 0o077 == 0
    program.unlink()
    assert "is missing" in " ".join(stepleak("report", dump).stdout.split())
    shutil.rmtree(dump)

    packed = stepleak("check", pack, "--format", "json", status=1).stdout
    assert without_paths(packed) == without_paths(report)
    assert json.loads(packed)["warnings"] == []
    assert [stepleak(name, pack, *rest).stdout for name, *rest in commands] == before
    assert "keep_a_block" in stepleak("why", pack, json.loads(report)["findings"][0]["id"]).stdout
    stepleak("pack", pack, "-o", "again")
    assert "keep_a_block" in stepleak("report", "again", "--format", "html").stdout


@pytest.fixture
def two_ranks(tmp_path):
    for rank in range(2):
        samples.training(leak=0, host=f"node{rank}", rank=rank, world_size=2).end().save(
            tmp_path / f"dump/{rank}"
        )
    return tmp_path / "dump"


def test_a_pack_is_no_more_conclusive_than_its_dump(stepleak, two_ranks):
    stepleak("pack", two_ranks)
    stepleak("check", "dump.steppack")

    stepleak("pack", two_ranks, "--ranks", "1")
    assert "rank 0 is missing" in stepleak("check", "dump.steppack", status=3).stdout
    stepleak("check", "dump.steppack", "--ranks", "1")

    (two_ranks / "broken.stepleak").write_bytes(b"")
    stepleak("pack", two_ranks)
    assert "broken.stepleak is empty" in stepleak("check", "dump.steppack", status=3).stdout


def test_a_cut_or_changed_pack_is_refused(stepleak, two_ranks, tmp_path):
    stepleak("pack", two_ranks)
    whole = (tmp_path / "dump.steppack").read_bytes()
    for size in (4, len(whole) // 2, len(whole) - 1):
        (tmp_path / "bad").write_bytes(whole[:size])
        assert "is truncated" in stepleak("check", "bad", status=2).stderr
    (tmp_path / "bad").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert "is damaged" in stepleak("check", "bad", status=2).stderr
    samples.compress(b"some other archive", tmp_path / "bad")
    assert "not by `stepleak pack`" in stepleak("check", "bad", status=2).stderr


@pytest.mark.parametrize("name", ["../escaped.stepleak", "{folder}/escaped.stepleak", "..", ""])
def test_no_name_in_a_pack_reaches_the_file_system(stepleak, tmp_path, name):
    member = (name.format(folder=tmp_path).encode(), samples.training().end().data)
    pack = samples.compress(samples.pack_content([member]), tmp_path / "hostile.steppack")
    (tmp_path / "temporary").mkdir()
    assert "is refused" in stepleak("report", pack, status=2, env={"TMPDIR": tmp_path / "temporary"}).stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["hostile.steppack", "temporary"]


def test_a_failed_pack_loses_nothing(stepleak, two_ranks, tmp_path):
    file = next(two_ranks.glob("0/*"))
    content = file.read_bytes()
    assert "would overwrite" in stepleak("pack", file, "-o", file, status=2).stderr
    assert "would overwrite" in stepleak("pack", two_ranks, "-o", file, status=2).stderr
    assert "cannot write" in stepleak("pack", two_ranks, "-o", "missing/pack", status=2).stderr
    assert file.read_bytes() == content
    assert [path.name for path in tmp_path.iterdir()] == ["dump"]
