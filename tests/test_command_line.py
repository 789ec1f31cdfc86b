"""What a new user types and reads: slips, suggested commands and the one screen."""

import json
import re
import shlex
import signal
import sys

import pytest

from support import samples, scenes
from support.dumpwriter import ProcessWriter


@pytest.fixture
def dump(tmp_path):
    return samples.training().end().save(tmp_path / "dump")


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("reprot dump", "did you mean 'report'?"),
        ("sh 'my job.sh'", "`stepleak run -- sh 'my job.sh'`"),
        ("train.py --lr 1", "`stepleak run -- python train.py --lr 1`"),
        ("-- python3 train.py", "`stepleak run -- python3 train.py`"),
        ("--format json report dump", "the command comes first"),
        ("check", "DIR is required; an example is `stepleak check dump`"),
        ("check dump other", "'other' is one argument too many"),
        ("check dump --max-grwth 1kB/step", "did you mean --max-growth?"),
        ("check --max_growth=1kB/step dump", "did you mean --max-growth?"),
        ("report dump --html", "did you mean --format html?"),
        ("run --exat -- true", "did you mean --exact?"),
        ("why dump 2", "has no finding 2"),
        ("export dump -o table.txt", "--format is required, unless -o ends in"),
    ],
)
def test_a_slip_gets_one_line_with_the_remedy(stepleak, dump, typed, remedy):
    (line,) = stepleak(*shlex.split(typed), status=2).stderr.splitlines()
    assert line.startswith("stepleak: ") and remedy in line


@pytest.mark.parametrize(
    ("program", "remedy"),
    [
        ("train.py", "write `-- python train.py`"),
        ("launch", "write `-- ./launch`"),
        ("./launch", "the interpreter or loader that it names is missing"),
        ("SEED=1", "set variables before"),
        ("python train.py --lr=1", "leave out the quotes"),
    ],
)
def test_a_job_that_cannot_start_gets_the_remedy(stepleak, tmp_path, program, remedy):
    (tmp_path / "train.py").touch()
    (tmp_path / "launch").write_text("#!/no/such/shell\n")
    (tmp_path / "launch").chmod(0o755)
    assert remedy in stepleak.run(program, status=127).job.stderr


def test_a_folder_without_its_option_is_not_only_a_missing_command(stepleak):
    assert "write `-o d2`" in stepleak("run", "d2", "--", "true", status=127).stderr


def test_help_fits_80_columns(stepleak):
    overview = stepleak("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    text = overview + "".join(stepleak(command, "--help").stdout for command in commands)
    assert "why" in commands and [line for line in text.splitlines() if len(line) > 80] == []


def test_help_names_the_steps_that_are_accepted(stepleak, dump):
    words = " ".join(stepleak("report", "--help").stdout.split())
    listed = re.search(r"What a step is: (.*?) --trials", words)[1]
    assert f"expected {listed}" in stepleak("report", dump, "--steps", "xxxxxx", status=2).stderr


def test_help_is_a_command_too(stepleak):
    assert stepleak("help").stdout == stepleak("--help").stdout
    assert "-- COMMAND..." in stepleak("help", "run").stdout


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [("exit 5", 5, "failed with status 5"), ("kill $$", -signal.SIGTERM, "was ended by signal 15")],
)
def test_a_job_that_fails_early_is_not_told_to_run_longer(stepleak, script, status, words):
    summary = stepleak.run("sh", "-c", script, status=status).job.stderr
    assert summary.startswith(f"stepleak: INCONCLUSIVE  the job {words}") and "job longer" not in summary


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ("-o a.HTML", "<!doctype html>"),
        ("-o a.htm", "<!doctype html>"),
        ("-o a.json", "{"),
        ("-o a.md", "## stepleak"),
        ("-o a.xml", "<?xml"),
        ("-o a.log", "LEAK"),
        ("-o a.json --format text", "LEAK"),
    ],
)
def test_the_suffix_chooses_the_format_and_the_log_gets_the_verdict(stepleak, dump, options, start):
    result = stepleak("check", dump, *options.split(), status=1)
    assert (dump.parent / options.split()[1]).read_text().startswith(start)
    assert result.stderr.startswith("stepleak: LEAK  50.0 kB per step")


@pytest.mark.parametrize(
    ("file", "name"),
    [("a.csv", "csv"), ("a.pb.gz", "pprof"), ("a.folded", "folded"), ("a.pftrace", "perfetto")],
)
def test_the_suffix_chooses_the_export(stepleak, dump, file, name):
    stepleak("export", dump, "-o", file)
    stepleak("export", dump, "-o", "named", "--format", name)
    assert (dump.parent / file).read_bytes() == (dump.parent / "named").read_bytes()


def test_output_never_replaces_a_dump(stepleak, dump):
    (file,) = dump.iterdir()
    content = file.read_bytes()
    assert "would overwrite a dump" in stepleak("report", dump, "-o", file, status=2).stderr
    assert file.read_bytes() == content


@pytest.mark.parametrize("name", ["it's $(touch hacked) `x`", "-dump"])
def test_the_suggested_command_explains_the_finding_that_was_shown(stepleak, tmp_path, name):
    samples.training(run="old").end().save(tmp_path / name)
    samples.training(run="new", leak=0, pid=200, start_ms=10**7).end().save(tmp_path / name)
    report = stepleak("report", "--run", "old", "--", name).stdout
    _, *suggested = shlex.split(report.split("More: ")[1])
    explanation = stepleak(*suggested).stdout
    assert "50.0 kB per step" in explanation and "__main__.history" in explanation
    assert stepleak("why", tmp_path / name, "1", "--run", "old").stdout == explanation


def test_the_advice_names_the_container(stepleak, dump):
    (finding,) = json.loads(stepleak("report", dump, "-f", "json").stdout)["findings"]
    assert finding["advice"].startswith("stop adding to history,")


def test_the_report_wraps_at_the_terminals_width(stepleak, dump):
    lines = re.sub(r"\x1b\[[\d;]*m", "", stepleak.on_terminal("report", "dump", columns=72)).splitlines()
    assert 60 < max(map(len, lines)) <= 72


@pytest.mark.parametrize(("rate", "ending"), [(1000, "100 steps"), (9000, "apart from 1 excused finding")])
def test_a_clean_headline_mentions_only_excuses_that_mattered(stepleak, tmp_path, rate, ending):
    scenes.job({7: scenes.leak(rate)}).end().save(tmp_path / "dump")
    (tmp_path / "stepleak.toml").write_text('[[suppress]]\nframe = "train.py:7"\nreason = "known"')
    assert stepleak("check", "dump").stdout.splitlines()[0].endswith(ending)


def test_diff_sums_sites_that_would_look_alike(stepleak, tmp_path):
    writer = ProcessWriter()
    callers = [("main", "train.py", 1), ("main", "train.py", 2)]
    sites = [writer.site("heap", ("keep", "train.py", 7), caller) for caller in callers]
    scenes.play(writer, dict.fromkeys(sites, scenes.leak(1000))).end().save(tmp_path / "dump")
    _, _, row = stepleak("diff", "dump", "step:10", "step:20").stdout.splitlines()
    assert row.split() == ["+20.0", "kB", "+20", "blocks", "heap", "train.py:7", "in", "keep"]


def test_lines_with_a_negligible_share_are_only_in_the_json(stepleak, tmp_path):
    script = """import ctypes
kept, step = [], ctypes.PyDLL(None).stepleak_step
for _ in range(60):
    large = bytearray(500_000)
    medium = bytearray(50_000)
    tiny = bytearray(10)
    kept.append((large, medium, tiny))
    step()
"""
    (tmp_path / "job.py").write_text(script)
    run = stepleak.run(sys.executable, "job.py")
    assert 6 in [
        frame.get("line") for site in run.report()["findings"][0]["sites"] for frame in site["frames"]
    ]
    assert "also at    job.py:5 in <module>\n" in stepleak("report", run.dump).stdout
    quoted = re.findall(r'"line":(\d+),"first"', stepleak("report", run.dump, "-f", "html").stdout)
    assert quoted[:2] == ["4", "5"] and "6" not in quoted


def test_a_warm_up_that_is_too_long_is_named(stepleak, dump):
    (gap,) = scenes.check(dump, "--warm-up", "500steps", status=3)["gaps"]
    assert "too few steps (60)" in gap and "after the warm-up of 500 steps" in gap
