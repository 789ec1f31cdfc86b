"""The HTML report in headless Chromium, with no network. Screenshots go to the build folder."""

import os
import re

import pytest
from playwright.sync_api import expect

from support import product, samples, scenes
from support.dumpfile import DOMAINS
from support.dumpwriter import ProcessWriter
from support.samples import HOSTILE

SOURCE = "".join(f"line_{number} = '<b>{number}</b>'\n" for number in range(1, 20))


@pytest.fixture
def open_report(browser, stepleak, tmp_path, request):
    """Saves the processes as a dump, and opens its report. No script may fail and nothing may be fetched."""
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
    page.set_default_timeout(120_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda fetched: fetched.is_navigation_request() or faults.append(fetched.url))

    def opened(*writers, command=("report",), status=0):
        (tmp_path / "dump").mkdir()
        for writer in writers:
            writer.save(tmp_path / "dump")
        stepleak(*command, "dump", "--format", "html", "-o", "report.html", status=status)
        assert (tmp_path / "report.html").stat().st_size < 5_000_000
        page.goto((tmp_path / "report.html").as_uri())
        assert faults == []
        page.screenshot(path=product.BUILD / f"screenshots/{request.node.name}.png", full_page=True)
        return page

    yield opened
    page.close()
    assert faults == []


def old_file(path, text=SOURCE):
    path.write_text(text)
    os.utime(path, (0, 0))
    return str(path)


def test_it_opens_on_the_verdict_and_explains_the_finding(open_report, tmp_path):
    page = open_report(samples.training(file=old_file(tmp_path / "train.py"), trials=3).end())
    expect(page.locator("h1")).to_contain_text("50.0 kB per step of CPU tensors")
    finding = page.locator(".finding")
    expect(page.locator("#resources .forecast")).to_be_in_viewport()
    expect(page.locator("#resources .readout")).to_contain_text(
        "23.0 MB of 120 MB (19.2%), and full in about 1,900"
    )
    expect(finding.locator(".path")).to_contain_text("history")
    expect(finding.locator(".path .arrow")).to_have_text(["", "[*]"])
    expect(finding.locator("mark")).to_have_text("line_7 = '<b>7</b>'")
    expect(finding.locator("path.line")).to_have_count(1)
    finding.locator(".site summary").click()
    expect(finding.locator(".stack li")).to_contain_text(
        ["libtorch.so+0x1234", "forward", "keep_history", "main"]
    )

    expect(page.locator("#memory h3")).to_have_text(
        ["All domains", "Heap memory", "Python objects", "CPU tensors"]
    )
    expect(page.locator("[data-domain=cpu_tensor] .trial")).to_have_text(["T1", "T2", "T3"])
    expect(page.locator("#peak h3").last).to_have_text("Heap memory: 4.1 kB")
    expect(page.locator("#peak")).to_contain_text("CPU tensors: 11.0 MB")
    expect(page.locator("#peak .site").first).to_contain_text("8.0 MB")


def test_the_flame_graph_and_charts_work_by_keyboard(open_report):
    page = open_report(samples.training().end())
    total, status = page.locator("#flame-total"), page.locator("#flame-status")
    page.select_option("#flame-from", label="step 12")
    page.select_option("#flame-to", label="step 30")
    expect(total).to_contain_text("grew by 900 kB")
    page.select_option("#flame-from", label="step 3")

    page.locator("h1").click()
    page.keyboard.press("/")
    page.keyboard.type("LINEAR")
    expect(total).to_contain_text("Matching the search: 1.4 MB")
    expect(page.locator(".flames .match")).to_have_text("forward torch/linear.py:40")
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    expect(status).to_contain_text("libtorch.so+0x1234")
    page.keyboard.press("Escape")
    expect(status).to_contain_text("all that grew")

    page.select_option("#flame-frames", "python")
    expect(page.locator(".flames .native")).to_have_count(0)
    page.select_option("#flame-sign", label="What shrank")
    expect(total).to_contain_text("shrank by 4.1 kB")

    page.locator("[data-domain=cpu_tensor] .plot").focus()
    for key in ("Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("[data-domain=cpu_tensor] .readout")).to_have_text("step 3: 8.15 MB (+100 kB)")


def test_a_trainers_frames_are_folded_unless_they_are_searched_for(open_report):
    writer = ProcessWriter(python="3.12.0")
    trainer = [(f"level{depth}", "/site-packages/trainer.py", depth) for depth in range(30)]
    site = writer.site("heap", ("step", "train.py", 7), *trainer, ("main", "train.py", 1), ("libc.so.6", 1))
    page = open_report(scenes.play(writer, {site: scenes.leak(9000)}).end())
    boxes = page.locator(".flames button")
    expect(boxes).to_contain_text(["all that grew", "main", "level29", "library frames", "step"])
    expect(boxes).to_have_count(5)
    page.fill("#flame-search", "level12")
    expect(page.locator(".flames .match")).to_have_text("level12 trainer.py:12")
    page.select_option("#flame-frames", "all")
    expect(boxes).to_have_count(34)


@pytest.mark.parametrize(("findings", "depth"), [(64, 60), (8, 1000)])
def test_a_page_that_would_pass_5_mb_keeps_the_largest_finding(open_report, findings, depth):
    writer, sites = ProcessWriter(), {}
    for number in range(findings):
        names = [f"{number}-{level}" + "<" * 300 for level in range(depth)]
        library = [(name, f"/site-packages/{name}.py", 1) for name in names]
        domain = DOMAINS[number % len(DOMAINS)]
        site = writer.site(domain, *library, (f"keep{number}", "train.py", number + 1))
        sites[site] = scenes.leak(10_000 * (findings - number))
    page = open_report(scenes.play(writer, sites).end())
    expect(page.locator(".finding").first).to_contain_text("train.py:1 in keep0")
    expect(page.locator("#findings")).to_contain_text("more, which stepleak report --all lists")


def test_hostile_names_stay_text_in_both_themes_and_on_a_phone(open_report):
    name = HOSTILE + "x" * 3000
    first = samples.training(name=name, file=name, trials=3, rank=0, world_size=2).record("problem", 0, name)
    slower = samples.training(leak=samples.LEAK_PER_STEP // 2, host="<h1>" + "y" * 60, rank=1, world_size=2)
    page = open_report(first.end(), slower.end())
    while page.locator("details:not([open])").count():
        page.locator("details:not([open]) > summary").first.click()
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 2]
    expect(page.locator("h1")).to_have_count(1)
    for place in ("#verdict", "#findings", "#flame", "#peak"):
        expect(page.locator(place)).to_contain_text("</script><script>window.hacked=1")
    assert "\u202e" not in page.inner_text("body")

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 25)")
    page.screenshot(path=product.BUILD / "screenshots/dark.png", full_page=True)
    page.get_by_text("Light / dark").press("Enter")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_pool_may_have_any_name(open_report):
    names = ("all", "__proto__", "constructor", HOSTILE[:60])
    writer = ProcessWriter().declare_steps("turn", words="<img src=x>")
    for name in names:
        writer.declare_pool(name)
    sites = {scenes.line(writer, at, name): scenes.leak(10_000 * at) for at, name in enumerate(names, 1)}
    page = open_report(scenes.play(writer, sites, boundary="turn").end())
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 2]
    expect(page.locator("#memory")).to_contain_text("Steps are <img src=x>.")
    expect(page.locator("#memory h3")).to_have_text(
        ["All domains", names[3], "__proto__", "All", "Constructor"]
    )
    expect(page.locator("[data-domain=all] .readout")).to_contain_text("1.0 MB at the end")
    page.select_option("#flame-from", label="step 50")
    for name, growth in (("all", "500 kB"), ("__proto__", "1.0 MB")):
        page.select_option("#flame-domain", name)
        expect(page.locator("#flame-total")).to_contain_text(f"grew by {growth}")


def test_remarks_that_are_left_out_are_counted(open_report):
    writer = samples.training()
    for number in range(70):
        writer.record("problem", 1, f"problem {number}")
    page = open_report(writer.end())
    expect(page.locator("#verdict .remark")).to_have_count(64)
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"And \d+ more, which stepleak report --all"))


def test_only_source_files_that_are_as_they_were_are_quoted(open_report, tmp_path):
    secret = old_file(tmp_path / "secret.key")
    (tmp_path / "link.py").symlink_to(secret)
    (tmp_path / "edited.py").write_text(SOURCE)
    files = (secret, str(tmp_path / "link.py"), str(tmp_path / "edited.py"))
    page = open_report(
        *(samples.training(name=f"n{n}", file=file, pid=100 + n).end() for n, file in enumerate(files))
    )
    assert "line_7" not in page.content()
    expect(page.locator("#findings")).to_contain_text("has changed since the run began")


def test_1024_ranks_point_out_the_one_that_leaks(open_report):
    def rank(number):
        leak = samples.LEAK_PER_STEP if number == 700 else 0
        identity = {"host": f"node{number // 8}", "pid": 100 + number, "rank": number, "world_size": 1024}
        return samples.training(leak=leak, **identity).end()

    page = open_report(*map(rank, range(1024)))
    expect(page.locator("#ranks .cells span")).to_have_count(1024)
    expect(page.locator("#ranks tbody tr").first).to_contain_text("rank 700node87")
    page.get_by_role("button", name="rank 3", exact=True).press("Enter")
    expect(page.locator("[data-domain=cpu_tensor] .readout")).to_contain_text("8.0 MB at the end (0 B)")


def test_a_workers_growth_is_shown_on_its_parents_steps(open_report):
    page = open_report(*samples.with_leaking_workers())
    expect(page.locator(".finding > summary")).to_contain_text("(2 DataLoader workers of rank 0)")
    expect(page.locator(".finding")).to_contain_text("per step, summed over 2 processes")
    expect(page.locator("#flame-to option:checked")).to_have_text("step 100")
    expect(page.locator("#flame-total")).to_contain_text(re.compile(r"grew by 9\d\.0 MB"))
    page.fill("#flame-search", "train train.py:9")
    expect(page.locator(".flames .match")).to_have_count(1)


def test_spawned_ranks_show_the_typed_command_and_explain_their_helper(open_report):
    def child(module):
        return {
            "parent_pid": 50,
            "start_ms": 1,
            "command": ["python", "-c", f"from multiprocessing.{module} import"],
        }

    def rank(number):
        writer = ProcessWriter(pid=100 + number, rank=number, world_size=2, **child("spawn"))
        sites = [scenes.line(writer, 7, domain) for domain in ("heap", "python")]
        return scenes.play(writer, dict.fromkeys(sites, scenes.leak(9000 * number))).end()

    launcher, tracker = (
        scenes.job({1: scenes.flat}, boundary="time", **process).end()
        for process in ({"pid": 50, "command": ["python", "ddp.py"]}, {"pid": 60} | child("resource_tracker"))
    )
    page = open_report(launcher, tracker, rank(0), rank(1))
    expect(page.locator("#verdict .code")).to_contain_text("; python ddp.py; ")
    expect(page.locator("#ranks tbody tr").last).to_contain_text(
        "a helper: python -c from multiprocessing.resource_tracker"
    )
    assert sorted(page.locator(".finding .site .domain").all_inner_texts()) == [
        "Python objects",
        "heap memory",
    ]
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#ranks .crowd")).to_have_css("stroke", "rgb(128, 177, 255)")


def test_an_out_of_memory_is_explained_on_top(open_report):
    page = open_report(samples.out_of_memory().end(1))
    expect(page.locator("#verdict")).to_contain_text("OUT OF MEMORY")
    expect(page.locator("#peak")).to_contain_text("When memory ran out: 6.5 GB")


def test_the_peak_has_its_parts_and_the_course_of_a_step(open_report):
    page = open_report(samples.known_peak(name=HOSTILE).end())
    expect(page.locator(".composition h3")).to_have_text(
        "Resident memory peaked at 85.5 MB of 1.0 GB, after step 1"
    )
    expect(page.locator(".composition tbody tr")).to_contain_text(
        ["parameters20.0 MB", "activations60.0 MB", "</script>"]
    )
    expect(page.locator(".course .readout")).to_have_text("CPU tensors rise to 80.5 MB, and end at 20.5 MB")
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_a_comparison_shows_both_peaks_and_what_changed(open_report, tmp_path):
    samples.known_peak(name=HOSTILE).end().save(tmp_path / "base")
    page = open_report(
        samples.known_peak(200_000_000, name=HOSTILE).end(), command=("compare", "base"), status=1
    )
    expect(page.locator("h1")).to_contain_text("rose from 85.5 MB to 226 MB")
    expect(page.locator(".sides .parts")).to_have_count(2)
    expect(page.locator(".changes tbody tr")).to_contain_text(
        ["activations60.0 MB200 MB+140 MB", "</script>"]
    )
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


@pytest.mark.parametrize(("verdict", "steps"), [("clean", 60), ("inconclusive", 1), ("inconclusive", None)])
def test_a_run_with_no_finding(open_report, verdict, steps):
    page = open_report(*([samples.training(steps=steps, leak=0).end()] if steps else []))
    expect(page.locator("#verdict .badge")).to_have_text(verdict)
    expect(page.locator(".finding")).to_have_count(0)
    assert "NaN" not in page.inner_html("main")
