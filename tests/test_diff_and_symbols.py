"""`diff`, symbols and the text report, on a C++ program whose live memory is known."""

import os
import pty
import shutil

import pytest

from support.programs import ROOT

SOURCE = "analyzer/known_lines.cpp"


def line_marked(word):
    lines = (ROOT / "tests" / SOURCE).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {word}"))


def own_frames(site):
    return [(frame["function"], frame.get("line")) for frame in site["frames"] if frame.get("user")]


@pytest.fixture(scope="module")
def run(module_stepleak, compiled):
    return module_stepleak.run(compiled(SOURCE, "-O1"), flags=["--exact"])


def test_diff_gives_each_sites_bytes_and_blocks_exactly_across_threads(run):
    difference = run.diff("step:10", "mark:late")
    assert (difference["bytes"], difference["exact"]) == (20 * 4 * (5000 + 3 * 72), True)
    assert [(site["bytes"], site["blocks"], own_frames(site)[0]) for site in difference["sites"]] == [
        (400000, 80, ("shop::keep_inlined", line_marked("inlined"))),
        (17280, 240, ("shop::Shelf::stock", line_marked("stock"))),
    ]
    assert own_frames(difference["sites"][0])[1] == ("shop::work", line_marked("work"))
    assert run.diff("mark:late", "step:10")["bytes"] == -difference["bytes"]


@pytest.mark.parametrize(
    ("moment", "message"),
    [
        ("step:41", "steps 1 to 40"),
        ("trial:1", "no trials"),
        ("mark:early", "has 'late'"),
        ("step10", "write step:10"),
        ("time:1e9", "the run lasted"),
    ],
)
def test_diff_says_which_moments_there_are(stepleak, run, moment, message):
    assert message in stepleak("diff", run.dump, "step:1", moment, status=2).stderr


def test_the_text_report_fits_a_screen_and_names_the_line(stepleak, run):
    text = stepleak("check", run.dump, status=1).stdout
    assert text.startswith("LEAK  20.0 kB per step of heap memory, in 40 steps\n")
    assert f"known_lines.cpp:{line_marked('inlined')} in shop::keep_inlined" in text
    assert "▁▁▂" in text
    assert len(text.splitlines()) <= 24
    assert "\x1b" not in text


@pytest.mark.parametrize(("no_color", "is_coloured"), [(None, True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(stepleak, run, no_color, is_coloured):
    screen, terminal = pty.openpty()
    stepleak("report", run.dump, stdout=terminal, env={"NO_COLOR": no_color, "TERM": "xterm"})
    assert (b"\x1b[" in os.read(screen, 4096)) == is_coloured
    os.close(screen)
    os.close(terminal)


def test_a_report_that_cannot_be_written_is_an_error(stepleak, run):
    assert "No space left" in stepleak("check", run.dump, "-o", "/dev/full", status=2).stderr


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_rebuilt_or_missing_program_has_no_inlined_calls_until_a_copy_is_named(
    stepleak, compiled, tmp_path, build_id
):
    original = compiled(SOURCE, "-O1", *(["-Wl,--build-id=none"] if build_id == "none" else []))
    program = tmp_path / original.name
    shutil.copy(original, program)
    run = stepleak.run(program)

    def top_function_and_warnings(*options):
        report = run.report(*options)
        return own_frames(report["findings"][0]["sites"][0])[0][0], " ".join(report["warnings"])

    for spoil, cause in [
        (lambda: shutil.copy("/bin/sh", program), "was rebuilt"),
        (program.unlink, "is missing"),
    ]:
        spoil()
        function, warnings = top_function_and_warnings()
        assert function == "shop::work"
        assert cause in warnings
    assert top_function_and_warnings("--symbols", original.parent) == ("shop::keep_inlined", "")
