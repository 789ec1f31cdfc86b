"""A finding is known again by its allocating code, whatever a run found out about its holder."""

import json
import os
import shutil
import sys

import pytest

from support import dumpfile, samples
from support.dumpwriter import ProcessWriter, framed
from support.product import Run
from support.programs import ROOT
from support.scenes import blamed_line, check, leak, play

JOB = ROOT / "tests/programs/keeping_lines.py"
KB = 1000


def without_graphs(run):
    copy = Run(None, shutil.copytree(run.dump, run.dump.with_suffix(".bare")))
    for process in copy.processes():
        records = ((dumpfile.RECORDS[kind], payload) for kind, payload in process.records)
        header = process.path.read_bytes()[: len(dumpfile.HEADER)]
        process.path.write_bytes(header + b"".join(framed(*one) for one in records if one[0] != "graph"))
    return copy


def leaks(run, *options):
    return [finding for finding in run.check(*options, status=1)["findings"] if finding["gating"]]


def saved(report, folder):
    (folder / "baseline.json").write_text(json.dumps(report))
    return "--baseline", folder / "baseline.json"


def suppressing(folder, finding):
    (folder / "ids.toml").write_text(f'[[suppress]]\nid = "{finding["id"]}"\nreason = "known"')
    return "--config", folder / "ids.toml"


def test_a_line_has_one_id_whatever_it_keeps_and_whether_its_holder_is_found(stepleak):
    small, large = (stepleak.run(sys.executable, JOB, size, 0, 0) for size in (64, 64 * KB))
    findings = [leaks(run, "--max-growth", "64B/step")[0] for run in (small, large, without_graphs(large))]
    assert [finding["holder"]["kind"] for finding in findings] == ["unknown", "python", "unknown"]
    assert len({finding["id"] for finding in findings}) == 1


@pytest.fixture(scope="module")
def two_lines(module_stepleak):
    """One finding where the holder is found, and two where it is missed."""
    joined = module_stepleak.run(sys.executable, JOB, 60 * KB, 50 * KB, 0)
    split = without_graphs(joined)
    assert (len(leaks(joined)), len(leaks(split))) == (1, 2)
    return {"joined": joined, "split": split}


@pytest.mark.parametrize(("before", "after"), [("joined", "split"), ("split", "joined")])
def test_a_baseline_holds_when_a_holder_joins_or_splits_findings(two_lines, tmp_path, before, after):
    two_lines[after].check(*saved(two_lines[before].report(), tmp_path), status=0)


def test_the_parts_of_a_finding_share_its_rate_in_the_baseline(two_lines, stepleak, tmp_path):
    worse = without_graphs(stepleak.run(sys.executable, JOB, 100 * KB, 100 * KB, 0))
    assert len(leaks(worse, *saved(two_lines["joined"].report(), tmp_path))) == 2


@pytest.mark.parametrize("sizes", [(60 * KB, 0, 8 * KB), (0, 0, 8 * KB)], ids=["beside it", "in its place"])
def test_a_baseline_does_not_excuse_another_holder_in_the_same_function(stepleak, tmp_path, sizes):
    baseline = saved(stepleak.run(sys.executable, JOB, 60 * KB, 0, 0).report(), tmp_path)
    (new,) = leaks(stepleak.run(sys.executable, JOB, *sizes), *baseline)
    assert new["holder"]["path"][0] == "__main__.log"


def made_up(folder, rates):
    """`rates` maps lines of one function to their bytes per step. No holder is known."""
    writer = ProcessWriter()
    sites = {writer.site("heap", ("train", "train.py", line)): leak(rate) for line, rate in rates.items()}
    return Run(None, play(writer, sites).end().save(folder))


def test_a_new_leak_above_a_known_one_is_the_one_that_gates(tmp_path):
    baseline = saved(made_up(tmp_path / "before", {10: 100 * KB}).report(), tmp_path)
    after = made_up(tmp_path / "after", {8: 10 * KB, 10: 100 * KB})
    assert [blamed_line(finding) for finding in leaks(after, *baseline)] == [8]


def test_small_growth_in_the_same_function_takes_no_id_from_a_leak(tmp_path):
    runs = {"alone": {10: 64 * KB}, "large": {8: 20, 10: 64 * KB}, "small": {8: 20, 10: 64}}
    reports = [made_up(tmp_path / name, rates).report() for name, rates in runs.items()]
    assert len({report["findings"][0]["id"] for report in reports}) == 1


def test_an_id_suppresses_one_line_of_a_function(tmp_path):
    run = made_up(tmp_path / "dump", {8: 10 * KB, 10: 100 * KB})
    for known, other in (leaks(run), reversed(leaks(run))):
        assert [finding["id"] for finding in leaks(run, *suppressing(tmp_path, known))] == [other["id"]]


def test_two_holders_in_a_module_named_like_a_dicts_key_stay_apart(tmp_path):
    for rank, name in enumerate(("tokens", "sessions")):
        writer = ProcessWriter(pid=100 + rank, rank=rank, world_size=2, python="3.12.0")
        site = writer.site("cpu_tensor", ("keep", "train.py", 7))
        play(writer, {site: leak(samples.LEAK_PER_STEP)}, steps=60)
        samples.add_graph(writer, samples.graph_stream(site, 60, name, "keyring"))
        writer.end().save(tmp_path)
    findings = check(tmp_path, status=1)["findings"]
    assert {one["holder"]["path"][0]: one["ranks"] for one in findings} == {
        "keyring.tokens": [0],
        "keyring.sessions": [1],
    }
    assert len(leaks(Run(None, tmp_path), *suppressing(tmp_path, findings[0]))) == 1


@pytest.mark.parametrize("source", ["option", "configuration"])
def test_a_tight_limit_gets_its_holder(stepleak, tmp_path, source):
    (tmp_path / "tight.toml").write_text('domain.python.max-growth = "100B/step"')
    limit = ("--max-growth", "100B/step") if source == "option" else ("--config", tmp_path / "tight.toml")
    (finding,) = leaks(stepleak.run(sys.executable, JOB, 200, 0, 0, flags=limit), *limit)
    assert finding["holder"]["path"][:1] == ["__main__.history"]

    later = stepleak.run(sys.executable, JOB, 200, 0, 0).check(*limit, status=1)
    assert any("record again with them" in note for note in later["notes"])


PREAMBLE = """\
import ctypes
step, malloc = ctypes.PyDLL(None).stepleak_step, ctypes.CDLL(None).malloc
keep, other = [], []
def make(size): return bytes(size)
def main():
    for _ in range(60):
"""


def run_loop(stepleak, *lines):
    body = "".join(f"        {line}\n" for line in (*lines, "step()"))
    (stepleak.folder / "job.py").write_text(f"{PREAMBLE}{body}main()\n")
    return stepleak.run(sys.executable, "job.py")


def gating_lines(run, *options):
    """The positions in the loop, from 0."""
    findings = [finding for finding in run.report(*options)["findings"] if finding["gating"]]
    frames = (frame for finding in findings for frame in finding["sites"][0]["frames"])
    return [frame["line"] - 7 for frame in frames if frame["function"] == "main" and frame.get("user")]


KEEP, NATIVE = "keep.append(bytes(1000000))", "malloc(1000000)"
# The loop before and after an edit, and which of its lines must then gate.
EDITS = {
    "a comment moves it": ([KEEP], ["# note", "", KEEP], []),
    "small growth takes its line": ([NATIVE], ["other.append(bytes(400))", NATIVE], []),
    "a leak above it is mended": (["other.append(bytes(50000))", KEEP], [KEEP], []),
    "a lesser line shrinks": (
        ["a = bytes(460000)", "keep.append((a, bytes(1000000)))"],
        ["a = bytes(440000)", "keep.append((a, bytes(1000000)))"],
        [],
    ),
    "a native leak takes its line": ([KEEP], ["malloc(200000)", KEEP], [0]),
    "a held leak takes its line": ([NATIVE], ["other.append(bytes(200000))", NATIVE], [0]),
    "a larger leak comes above it": ([KEEP], ["other.append(bytes(3000000))", KEEP], [0]),
    "another leak replaces it": ([KEEP], ["other.append(bytes(1000000))"], [0]),
}
# A suppression has no rate, and its id does not tell the holders of one line apart.
EDITS_THAT_ONLY_A_BASELINE_SEES = {
    "its line feeds another holder": (["keep.append(make(100000))"], ["other.append(make(100000))"], [0]),
    "a small leak grows as it is mended": (
        ["keep.append(make(1000000))", "other.append(make(20000))"],
        ["make(1000000)", "other.append(make(1000000))"],
        [1],
    ),
}


@pytest.mark.parametrize("edit", EDITS | EDITS_THAT_ONLY_A_BASELINE_SEES)
def test_after_an_edit_only_what_is_new_or_worse_gates(stepleak, tmp_path, edit):
    before, after, expected = (EDITS | EDITS_THAT_ONLY_A_BASELINE_SEES)[edit]
    report, run = run_loop(stepleak, *before).report(), run_loop(stepleak, *after)
    assert gating_lines(run, *saved(report, tmp_path)) == expected
    if edit in EDITS:
        assert gating_lines(run, *suppressing(tmp_path, report["findings"][0])) == expected

    # Without fingerprints, as when the source cannot be read, the verdict is the same.
    for frame in (frame for one in report["findings"] for site in one["sites"] for frame in site["frames"]):
        frame.pop("fingerprint", None)
    assert len(gating_lines(run, *saved(report, tmp_path))) == len(expected)


def test_an_id_rests_on_the_names_of_a_line_alone(stepleak):
    lines = (
        "keep.append(bytes(100000) + b'one')",
        'keep.append( bytes( 0x200 * 1_000 ) + b"t\\"#o" )  # other',
        "keep.append(bytearray(100000) + b'one')",
    )
    first, respelled, renamed = (leaks(run_loop(stepleak, line))[0]["id"] for line in lines)
    assert first == respelled != renamed


def test_source_that_is_a_pipe_is_left_to_the_job(stepleak, tmp_path):
    os.mkfifo(tmp_path / "job.py")
    source = f"{PREAMBLE}        {KEEP}\n        step()\nmain()\n"
    program = f"exec(compile({source!r}, {str(tmp_path / 'job.py')!r}, 'exec'))"
    (finding,) = leaks(stepleak.run(sys.executable, "-c", program, timeout=60))
    assert "fingerprint" not in finding["sites"][0]["frames"][0]
