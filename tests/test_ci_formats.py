"""JUnit, SARIF and Markdown, each read back by a real parser."""

import json
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.dumpwriter import ProcessWriter

FUNCTION = '</failure><script>"&]]> ``` [link](http://example.invalid) @team {0}\n# Title\x00\x1b[2J'
FILE = b"src/a b#%\xff.py"


@pytest.fixture(scope="module")
def render(module_stepleak):
    """Renders a dump with a gating finding under a hostile name, a suppressed one and a small one."""
    writer = ProcessWriter()
    rates = {
        writer.site("heap", (FUNCTION, FILE, 12)): 50_000,
        writer.site("cpu_tensor", ("keep", "known.py", 3)): 20_000,
        writer.site("python", ("note", "small.py", 5)): 2000,
    }
    for step in range(1, 61):
        writer.snapshot({site: (rate * step, step) for site, rate in rates.items()})
    folder = module_stepleak.folder
    writer.end().save(folder / "leak")
    ProcessWriter().snapshot({}).end().save(folder / "short")
    (folder / "stepleak.toml").write_text(
        '[[suppress]]\nframe = "known.py"\nreason = "<b>see</b> *this* @team"'
    )
    statuses = {"leak": 1, "short": 3}
    return lambda dump, name: module_stepleak("check", dump, "--format", name, status=statuses[dump]).stdout


def test_junit_has_a_case_for_each_finding(render):
    suite = ElementTree.fromstring(render("leak", "junit")).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["4", "1", "0", "1"]
    assert len(suite.findall("testcase")) == 4
    (failure,) = suite.iter("failure")
    assert failure.get("message").startswith("50.0 kB per step of heap memory")
    assert '</failure><script>"&]]>' in failure.text
    assert next(suite.iter("skipped")).get("message").startswith("<b>see</b>")


def test_sarif_points_at_the_line(render):
    log = json.loads(render("leak", "sarif"))
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    assert {result["ruleId"] for result in run["results"]} <= {
        rule["id"] for rule in run["tool"]["driver"]["rules"]
    }
    assert sorted(result["level"] for result in run["results"]) == ["error", "note"]
    notes = [note["message"]["text"] for note in run["invocations"][0]["toolExecutionNotifications"]]
    assert sum(note.startswith("Excused: ") for note in notes) == 1
    first = run["results"][0]
    place = first["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "src/a%20b%23%25%FF.py"
    assert (unquote_to_bytes(place["artifactLocation"]["uri"]), place["region"]) == (FILE, {"startLine": 12})
    assert r"\[link\]" in first["message"]["text"] and "{{0}}" in first["message"]["text"]
    finding = json.loads(render("leak", "json"))["findings"][0]
    assert first["partialFingerprints"] == {
        "primaryLocationLineHash": finding["id"] + ":1",
        "stepleakFindingId/v1": finding["id"],
    }
    steps = [
        step["location"]["physicalLocation"] for step in first["codeFlows"][0]["threadFlows"][0]["locations"]
    ]
    assert place in steps


def test_markdown_keeps_names_as_text(render):
    html = MarkdownIt("commonmark").render(render("leak", "markdown"))
    page = ElementTree.fromstring(f"<body>{html}</body>")
    tags = {"body", "h2", "h3", "p", "ul", "li", "strong", "code", "pre", "details", "summary"}
    assert {element.tag for element in page.iter()} == tags
    assert sorted(title.text.split(":")[0] for title in page.iter("h3")) == [
        "Excused",
        "Fails",
        "Under the limits",
    ]
    assert "[link](http://example.invalid) @team" in page.find(".//pre/code").text
    outside_code = [element.text for element in page.iter() if element.tag != "code"]
    outside_code += [element.tail for element in page.iter()]
    assert not [text for text in outside_code if text and ("@" in text or "http" in text)]


def test_no_format_shows_an_inconclusive_run_as_passed(render):
    suite = ElementTree.fromstring(render("short", "junit")).find("testsuite")
    assert (suite.get("errors"), suite.find("testcase/error").get("type")) == ("1", "inconclusive")
    (invocation,) = json.loads(render("short", "sarif"))["runs"][0]["invocations"]
    assert invocation["executionSuccessful"] is False
    assert invocation["toolExecutionNotifications"][0]["level"] == "error"
    assert render("short", "markdown").startswith("## stepleak: inconclusive\n")
