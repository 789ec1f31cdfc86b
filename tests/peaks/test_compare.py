"""`compare`, on real commits and on made-up dumps."""

import json

import pytest
from markdown_it import MarkdownIt

from support import samples
from support.programs import ROOT

JOB = ROOT / "tests/peaks/edited_job.py"
MB = 10**6


@pytest.fixture(scope="module")
def against_base(module_stepleak, python_for):
    """Runs the job again, and gives the change of host memory."""
    python = python_for("torch-2.10")
    base = module_stepleak.run(python, JOB).dump

    def compared(*job, status):
        new = module_stepleak.run(python, *job).dump
        result = json.loads(module_stepleak("compare", base, new, "-f", "json", status=status).stdout)
        return next(one for one in result["resources"] if one["resource"] == "host_memory")

    return compared


def test_a_rerun_with_moved_lines_passes_and_no_line_of_tensors_changes(against_base, tmp_path):
    (tmp_path / "moved.py").write_text(JOB.read_text().replace("\n\n", "\n# More.\n\n\n"))
    memory = against_base(tmp_path / "moved.py", status=0)
    assert [site for site in memory["sites"] if site["domain"] == "cpu_tensor"] == []
    assert memory["holders"] == memory["modules"] == []


def test_a_doubled_batch_fails_for_its_activations(against_base):
    memory = against_base(JOB, "batch", status=1)
    assert memory["parts"]["activations"] == pytest.approx(25 * 2048 * 256 * 4, rel=0.05)
    assert memory["modules"][0]["name"].startswith("encoder")


@pytest.mark.parametrize(("edit", "holder"), [("clones", "best_weights"), ("deepcopy", "teacher")])
def test_a_second_copy_of_the_weights_fails_for_its_holder(against_base, edit, holder):
    memory = against_base(JOB, edit, status=1)
    assert memory["holders"][0]["path"][0] == f"__main__.{holder}"
    assert memory["holders"][0]["bytes"] == pytest.approx(4 * (24 * 257 * 256 + 60_000 * 256), rel=0.02)


@pytest.fixture
def compare(stepleak, tmp_path):
    def compared(base, new, *options, status):
        for name, writers in (("base", base), ("new", new)):
            (tmp_path / name).mkdir(exist_ok=True)
            for writer in writers if isinstance(writers, list) else [writers]:
                writer.save(tmp_path / name)
        return stepleak("compare", "base", "new", *options, status=status)

    return compared


def ended(activations, status=0, **details):
    return samples.known_peak(activations * MB, **details).end(status)


@pytest.mark.parametrize(
    ("base", "new", "allowed", "verdict"),
    [
        (60, 76, "5%", "same"),  # Under 16 MiB.
        (60, 78, "5%", "worse"),
        (800, 840, "5%", "same"),
        (800, 843, "5 %", "worse"),
        (800, 843, "10%", "same"),
        (60, 62, "1MB", "worse"),
        (60, 200, "1 GiB", "same"),
        (200, 60, "5%", "better"),
    ],
)
def test_the_allowance(compare, base, new, allowed, verdict):
    result = compare(
        ended(base), ended(new), "--max-increase", allowed, "-f", "json", status=int(verdict == "worse")
    )
    result = json.loads(result.stdout)
    assert result["verdict"] == verdict
    assert sum(result["resources"][0]["parts"].values()) == (new - base) * MB


@pytest.mark.parametrize("allowed", ["5", "-5%", "five%", "4K", "1MB/step"])
def test_an_allowance_that_is_unclear_is_refused(compare, allowed):
    assert allowed in compare(ended(60), ended(60), f"--max-increase={allowed}", status=2).stderr


@pytest.mark.parametrize(
    "broken",
    [ended(60, status=1), samples.known_peak(), ended(60, rank=0, world_size=2), []],
    ids=["failed", "killed", "a rank is missing", "empty"],
)
def test_a_run_that_cannot_show_its_peak_never_passes(compare, stepleak, broken):
    assert "in the new run" in compare(ended(60), broken, status=3).stdout
    assert "in the base run" in stepleak("compare", "new", "base", status=3).stdout


def test_a_run_that_was_cut_short_can_still_be_worse(compare):
    assert compare(ended(60), ended(200, status=1), status=1).stdout.startswith("WORSE")


def test_free_space_in_allocators_is_no_need(compare):
    def with_free_space(free, unexplained):
        writer = samples.known_peak()
        for more in (0, unexplained, 0):
            writer.snapshot({}).record(
                "usage", writer.sequence, 0, 0, (25 + free + more) * MB, 3, 0, free * MB
            )
        return writer.end()

    assert compare(with_free_space(0, 0), with_free_space(300, 100), status=0).stdout.startswith("SAME")


@pytest.mark.parametrize(("without_site", "status"), [(90, 0), (110, 1)])
def test_memory_without_a_site_counts_once_it_is_more_than_free_space(compare, without_site, status):
    def with_more(more):
        writer = samples.known_peak()
        for _ in range(3):
            writer.snapshot({}).record("usage", writer.sequence, 0, 0, (125 + more) * MB, 3, 0, 100 * MB)
        return writer.end()

    assert ("unexplained" in compare(with_more(0), with_more(without_site), status=status).stdout) == (
        status == 1
    )


def test_ranks_on_one_host_share_its_memory(compare):
    def ranks(hosts):
        return [
            ended(60, pid=100 + rank, rank=rank, world_size=2, host=host) for rank, host in enumerate(hosts)
        ]

    (memory,) = json.loads(compare(ranks("ab"), ranks("aa"), "-f", "json", status=1).stdout)["resources"]
    assert memory["new"] == 2 * memory["base"]


def test_names_stay_text_in_a_comment(compare):
    name = "a|b\\|" + samples.HOSTILE + "@octocat [x](y)" * 100
    text = compare(ended(60), ended(200, name=name), "-f", "markdown", status=1).stdout
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert len(text) < 65_000 and "&lt;/script&gt;" in html
    assert not any(tag in html for tag in ("<script", "<img", "<a "))
    assert html.count("<td") == 4 * (html.count("<tr>") - html.count("<table>"))
    assert all(row.count("<code>") == 1 for row in html.split("<tr>") if "script" in row)
