"""A dump declares its pools and step kinds. Their names and words come from the job, and must stay text."""

import csv
import gzip
import io
import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

from support import scenes
from support.dumpwriter import ProcessWriter

NAME = b'=<b>"a,b";@c *d* {0}\r\n\x1b[2J\xff 1'
SHOWN = r'=<b>"a,b";@c *d* {0}\x0d\x0a\x1b[2J\xff 1'


@pytest.fixture(scope="module")
def show(module_stepleak):
    """Runs a command on a dump whose leaking pool and whose steps have NAME for every name and word."""
    writer = ProcessWriter(run="doctor").declare_pool(NAME, memory_words=NAME, block_words=NAME)
    writer.declare_steps(NAME, words=NAME).declare_pool("step")
    sites = {scenes.line(writer, 7, NAME): scenes.leak(50_000), scenes.line(writer, 8, "step"): scenes.flat}
    scenes.play(writer, sites, boundary=NAME).end().save(module_stepleak.folder / "dump")

    def shown(command, *options):
        module_stepleak(command, "dump", *options, "-o", "out")
        return (module_stepleak.folder / "out").read_bytes()

    return shown


@pytest.mark.parametrize(
    "typed",
    [
        "report dump --all",
        "why dump 1",
        "peak dump",
        "diff dump step:10 step:20",
        "watch dump --once",
        "report dump --steps none-such",
    ],
)
def test_the_terminal_gets_escapes(module_stepleak, show, typed):
    result = module_stepleak(*typed.split(), status=None)
    text = result.stdout + result.stderr
    assert SHOWN in " ".join(text.split()) and "\x1b" not in text


def test_doctor_gets_escapes(module_stepleak, show):
    text = module_stepleak("doctor", "--", "sh", "-c", 'cp dump/* "$STEPLEAK_DIR"').stdout
    line = " ".join(text.split())
    assert f"python3: {SHOWN}" in line and f"counted by {SHOWN}" in line and "\x1b" not in text


def test_json_is_ascii(show):
    for command in (("report",), ("peak",), ("diff", "step:10", "step:20")):
        text = show(*command, "-f", "json").decode("ascii")
        assert json.loads(text)["schema"] == 1 and json.dumps(NAME.decode(errors="replace")) in text


def test_the_formats_for_ci_gain_no_markup(show):
    (failure,) = ElementTree.fromstring(show("report", "-f", "junit")).iter("failure")
    assert failure.get("message") == f"50.0 kB per step of {SHOWN} (rank 0)" and len(failure) == 0

    (result,) = json.loads(show("report", "-f", "sarif"))["runs"][0]["results"]
    assert r"{{0}}\\x0d\\x0a\\x1b\[2J" in result["message"]["text"]

    html = MarkdownIt("commonmark").render(show("report", "-f", "markdown").decode())
    page = ElementTree.fromstring(f"<body>{html}</body>")
    assert "".join(page.find("h3").itertext()) == f"Fails: 50.0 kB per step of {SHOWN} (rank 0)"
    assert {element.tag for element in page.iter()}.isdisjoint({"b", "em"})


def test_csv_gains_no_formula_and_loses_no_column(show):
    rows = list(csv.DictReader(io.StringIO(show("export", "-f", "csv").decode()), strict=True))
    cells = [rows[9][column] for column in ("boundary", "step", f"'{SHOWN}", "pool:step")]
    assert cells == [f"'{SHOWN}", "10", "500000", "4096"]


def test_profiles_and_traces_have_one_name_for_the_pool(show):
    (line,) = show("export", "-f", "folded", "--from", "step:90").decode().splitlines()
    assert line == f"{SHOWN.replace(';', ':')}_;train.py:7 in train 500000"
    assert SHOWN.encode() in gzip.decompress(show("export", "-f", "pprof"))
    trace = perfetto.Trace.FromString(show("export", "-f", "perfetto"))
    assert SHOWN in [packet.track_descriptor.name for packet in trace.packet]
