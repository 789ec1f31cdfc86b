"""The manual against the product: its commands run, its links resolve, and both have the same names."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support import product, samples
from support.programs import ROOT, execute

PAGES = {
    path: path.read_text()
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
MANUAL = "\n".join(PAGES.values())
COMMANDS = "run attach report check diff why peak compare watch snapshot export lib pack doctor".split()  # noqa: SIM905

# Lines with these need a cluster, PyTorch or the user's own files. Other tests run their like.
NOT_RUN = re.compile(
    r"node_exporter|torchrun|gunicorn|jupyter|python-for|launch\.sh|gathered|benchmarks/|\bspecs\b|\bmodels\b|\bfabrics\b"
    r"|stepleak attach"
)

TRAIN = """
import ctypes
for step in range(100):
    ctypes.CDLL(None).stepleak_step()
"""


def tokens(text):
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    return [token for block in blocks for token in (block, *(block.children or ()))]


def code_spans(text):
    return [token.content for token in tokens(text) if token.type == "code_inline"]


def code_lines(text):
    return [line for token in tokens(text) if token.type == "fence" for line in token.content.splitlines()]


def first_columns(page, heading):
    """The names in the first column of the tables that have such a heading."""
    tables = re.findall(rf"^\| (?:{heading}) \|.*\n((?:\|.*\n)+)", PAGES[ROOT / page], re.MULTILINE)
    assert tables
    return {name for row in "".join(tables).splitlines() for name in code_spans(row.split(" | ")[0])}


def sources(*folders):
    files = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    return "\n".join(path.read_text(errors="replace") for path in files)


@pytest.fixture(scope="module")
def helps(module_stepleak):
    return {command: module_stepleak(command, "--help").stdout for command in COMMANDS}


@pytest.fixture
def run_lines(tmp_path):
    """Runs lines in a shell, beside a dump of eight ranks. Those that start a job do so in another folder."""
    for rank in range(8):
        writer = samples.training(trials=3, rank=rank, world_size=8, pid=100 + rank)
        writer.snapshot({}, "mark", "loaded").end().save(tmp_path / "dump")
    (tmp_path / "job").mkdir()
    (tmp_path / "job/train.py").write_text(TRAIN)
    (tmp_path / "job/python").symlink_to(sys.executable)
    folders = (product.EXECUTABLE.parent, tmp_path / "job", Path(samples.FLAMEGRAPH).parent)
    env = {"PATH": ":".join([*map(str, folders), os.environ["PATH"]]), "GITHUB_STEP_SUMMARY": "summary"}
    execute(product.EXECUTABLE, "pack", "dump", "-o", "main.steppack", cwd=tmp_path)
    (tmp_path / "main-dump").symlink_to("dump")
    finding = product.Run(None, tmp_path / "dump").report()["findings"][0]["id"]

    def run(lines):
        for line in lines:
            line = re.sub(r"^ *(- )?(run: )?| &$", "", line).replace("7c1e90ab", finding)
            if not re.match(r"stepleak [a-z]|LD_PRELOAD=", line) or NOT_RUN.search(line):
                continue
            folder = tmp_path / ("job" if "train.py" in line else "")
            result = execute("bash", "-o", "pipefail", "-c", line, status=None, cwd=folder, env=env)
            if line.startswith("stepleak snapshot"):
                assert "no job is running" in result.stderr, line
            else:
                assert result.returncode in ((0, 1) if " check " in line else (0,)), (line, result.stderr)

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_commands_of_a_page_run(run_lines, page):
    whole = [span for span in code_spans(PAGES[page]) if re.match(r"stepleak \w+ dump\b(?! ID)", span)]
    run_lines([*code_lines(PAGES[page]), *whole])


def test_the_examples_of_help_run(run_lines, helps):
    run_lines(line for text in helps.values() for line in text.split("Examples:")[1].splitlines())


def test_links_resolve():
    def anchors(text):
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}

    for page, text in PAGES.items():
        for link in (token.attrs["href"] for token in tokens(text) if token.type == "link_open"):
            file, _, anchor = link.partition("#")
            if not file.startswith("https://"):
                target = (page.parent / file).resolve() if file else page
                assert anchor in anchors(target.read_text()), (page.name, link)
    assert all(f"({page.relative_to(ROOT)})" in PAGES[ROOT / "README.md"] for page in list(PAGES)[1:])


def test_files_of_the_tree_that_are_named_exist():
    tree = r"(analyzer|benchmarks|examples|include|python|scripts|shim|tests)/[\w./-]*"
    named = [match[0] for span in code_spans(MANUAL) if (match := re.match(tree, span))]
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_places_to_change_have_the_names_given_for_them():
    table = PAGES[ROOT / "docs/architecture.md"].split("| to add |")[1].split("\n\n")[0]
    for row in table.splitlines()[2:]:
        spans = code_spans(row)
        places = [ROOT / span for span in spans if "/" in span]
        files = [file for place in places for file in ([place] if place.is_file() else place.glob("*.*"))]
        text = "\n".join(file.read_text() for file in files)
        assert files and [span for span in spans if span.isidentifier() and span not in text] == [], row


def test_findings_that_are_shown_are_real():
    """test_workloads.py checks the tutorial's ids. Other pages quote pinned reports."""
    pinned = "\n".join(path.read_text() for path in ROOT.glob("tests/pinned/expected/*/report.txt"))
    shown = [
        token.content
        for page, text in PAGES.items()
        for token in tokens(text)
        if page.name != "finding-a-leak.md" and token.type == "fence"
        if re.search(r"\[[0-9a-f]{8}\]", token.content)
    ]
    assert shown and [report for report in shown if report not in pinned] == []


def test_commands_and_options_are_those_of_help(module_stepleak, helps):
    listing = module_stepleak("--help").stdout.lower().split("subcommands:")[1].split("examples:")[0]
    assert re.findall(r"^  (\w+)", listing, re.MULTILINE) == COMMANDS
    assert {name.split()[0] for name in first_columns("docs/reference.md", "command")} == set(COMMANDS)

    option = re.compile(r"--[a-z][a-z-]+")
    offered = set(option.findall("\n".join(text.split("Examples:")[0] for text in helps.values())))
    assert offered - set(option.findall(MANUAL)) == set()
    named = {match[0] for span in code_spans(MANUAL) if (match := option.match(span))}
    assert named - offered - set(option.findall(sources("scripts", "benchmarks", "python/stepleak"))) == set()


def test_variables_are_those_that_are_read():
    variable = r"STEPLEAK_[A-Z_]*[A-Z]"
    read = set(re.findall(rf'"({variable})[="]', sources("analyzer", "shim", "python")))
    named = set(re.findall(variable, MANUAL))
    assert read - named == set()
    assert (
        named
        - read
        - set(
            re.findall(
                variable, sources("scripts", "tests/support") + (ROOT / "tests/test_fuzz.py").read_text()
            )
        )
        == set()
    )


def test_keys_of_the_configuration_are_those_that_are_accepted(stepleak, tmp_path):
    def accepted(table):
        (tmp_path / "stepleak.toml").write_text(f"{table}\nx = 1")
        return set(
            re.split(", | or ", stepleak("check", "dump", status=2).stderr.split("expected ")[1].strip())
        )

    samples.training().end().save(tmp_path / "dump")
    named = {key.split(".")[0] for key in first_columns("docs/ci.md", "key")}
    assert named == accepted("") | accepted("[[suppress]]")


def test_fields_of_the_json_are_those_that_are_written(stepleak, tmp_path):
    def fields(value):
        if isinstance(value, dict):
            return set(value).union(*map(fields, value.values()))
        return set().union(*map(fields, value)) if isinstance(value, list) else set()

    samples.training(trials=3).end().save(tmp_path / "leak")
    samples.out_of_memory().end(1).save(tmp_path / "full")
    samples.known_peak().end().save(tmp_path / "known")
    (tmp_path / "stepleak.toml").write_text(
        'max-peak = "1MB"\n[[suppress]]\ntype = "Tensor"\nreason = "known"'
    )
    commands = (
        "report leak",
        "report full",
        "diff leak step:1 step:9",
        "why leak Tensor",
        "peak full",
        "peak known",
        "compare known known",
    )
    written = fields([json.loads(stepleak(*command.split(), "-f", "json").stdout) for command in commands])
    assert written - set(code_spans(PAGES[ROOT / "docs/reference.md"])) == set()
    # These need a real job.
    rare = {"bound", "count_per_unit", "phase", "pinned_per_unit"}
    assert first_columns("docs/reference.md", "field|in a process|in a finding") - written == rare
    assert all(f'"{field}"' in sources("analyzer/output") for field in rare)
