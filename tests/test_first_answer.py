"""The first screen has the right holder, a remedy that the user can apply, and counts of real things."""

import datetime
import json
import re
from pathlib import Path

import pytest

from support.findings import held_by

JOBS = Path(__file__).parent / "diagnosis"
LIBRARY = {"PYTHONPATH": JOBS / "library/site-packages"}


@pytest.fixture
def run(stepleak, python_for):
    def run(*arguments, python=None):
        return stepleak.run(python or python_for("3.12"), JOBS / "holders_job.py", *arguments, env=LIBRARY)

    return run


def gating(run):
    return [finding for finding in run.check(status=1)["findings"] if finding["gating"]]


@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("minibatch", "agent.memory.replay"),
        ("window_beside_history", "run.history"),
        ("loop_variable", "pipeline"),
        ("lagging_tee", "audit"),
        ("live_callback", "Inspector.weights"),
        ("state_attribute", "app.state.audit"),
        ("short_lived_pools", "cache"),
        ("short_lived_executors", "cache"),
        ("window_that_gets_most", "saved"),
        ("private_dict", 'trainer._by_name["weights"]'),
    ],
)
def test_the_holder_is_the_container_that_grows(run, every_python, job, name):
    (finding,) = gating(run(job, python=every_python))
    assert (finding["holder"]["kind"], finding["holder"].get("name")) == ("python", name)
    assert re.search(rf"(^| ){re.escape(name)}[ ,]", finding["advice"])


def test_plain_bytes_have_their_holder_after_a_long_run(run):
    assert gating(run("long_run"))[0]["holder"]["name"] == "payloads"


@pytest.mark.parametrize(
    ("job", "advice"),
    [
        ("loop_variable", "pipeline keeps these for as long as it lives: replace it"),
        ("lagging_tee", "advance audit along with its twin, or delete it"),
        ("endless_cycle", "write `while True: yield from loader`"),
        ("unbounded_queue", "have something read frames, and give it a maxsize"),
        ("unbounded_async_queue", "have something read frames, and give it a maxsize"),
        ("log_handlers", "add the handler once, or call removeHandler(handler) and handler.close()"),
        ("short_lived_pools", "stop adding to cache,"),
    ],
)
def test_the_job_passes_once_the_remedy_is_applied(run, job, advice):
    assert gating(run(job))[0]["advice"].startswith(advice)
    assert run(job, "fixed").check(status=0)["gaps"] == []


def test_a_librarys_own_list_is_not_the_users_to_empty(run):
    (finding,) = gating(run("library_global"))
    assert "name" not in finding["holder"]
    assert finding["advice"].startswith("keeping 1.2.3 keeps these for itself")
    assert "_seen" not in finding["advice"]


def test_only_a_key_that_the_code_spells_as_an_attribute_is_recorded(stepleak, run):
    job = run("state_attribute")
    assert ".audit" in gating(job)[0]["holder"]["path"]
    recorded = b"".join(path.read_bytes() for path in job.dump.iterdir())
    assert b"hunter2" not in recorded
    assert b"swordfish" not in recorded

    # A suppression from before keys had names.
    (stepleak.folder / "stepleak.toml").write_text(
        '[[suppress]]\nholder = "._state -> dict -> [*] -> list"\nreason = "known"'
    )
    assert job.check(status=0)["unused_suppressions"] == []


def test_a_line_that_feeds_two_holders_names_both_and_credits_each_with_its_own(run):
    (finding,) = gating(run("one_line_for_two_holders"))
    holder = finding["holder"]
    assert {path[1] for path in (holder["path"], *holder["other_paths"])} == {
        "variable images",
        "variable masks",
    }
    assert finding["objects"][0]["per_unit"] == pytest.approx(1, abs=0.1)
    assert finding["objects"][0]["bytes_per_unit"] == pytest.approx(20_000, rel=0.1)


def test_what_is_lost_is_not_credited_to_a_holder_on_its_line(run):
    rates = {f["holder"]["kind"]: f["bytes_per_unit"] for f in gating(run("lost_beside_kept"))}
    assert rates == {"python": pytest.approx(20_000, rel=0.05), "lost": pytest.approx(30_000, rel=0.05)}


@pytest.mark.parametrize(
    ("job", "where"),
    [
        ("short_lived_pools", r"\d Pool workers"),
        ("short_lived_executors", r"\d ProcessPoolExecutor workers"),
        ("named_child", r"1 child process \(serve\)"),
    ],
)
def test_a_process_goes_by_a_name_that_the_user_knows(stepleak, run, job, where):
    assert re.search(rf"where +{where}\n", stepleak("report", run(job).dump).stdout)


def test_generated_code_gives_way_to_the_users_line(stepleak, run):
    job = run("generated_code")
    (finding,) = gating(job)
    assert finding["site_count"] <= 4  # Not one for each formula.
    screen = stepleak("report", job.dump).stdout
    assert re.search(r"allocated +holders_job.py:\d+ in generated_code", screen)
    assert "<formula" not in screen


def test_a_line_that_only_started_the_thread_says_so(stepleak, run):
    job = run("native_thread")
    assert re.search(r"allocated +in a thread from holders_job.py", stepleak("report", job.dump).stdout)
    assert "**In a thread from:**" in stepleak("report", job.dump, "-f", "markdown").stdout


@pytest.fixture(scope="module")
def tensors(module_stepleak, python_for):
    return module_stepleak.run(python_for("torch-2.10"), JOBS / "tensors_job.py").check(status=1)


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ("mixed", "Keeps 2 Tensor (several shapes, the largest float32 [128, 256] on cpu) per step"),
        ("ragged", "Keeps 1 Tensor (float32 [*, 256] on cpu) per step"),
        ("penalties", "Keeps 1 Tensor (float32 [] on cpu) per step, each pinning its autograd graph"),
        ("copied", "Keeps about 1 Tensor (float32 [100, 100] on cpu) per step"),
        ("rare", "Keeps 1 Tensor (float32 [200, 200] on cpu) every 3 steps"),
    ],
)
def test_counts_and_shapes_are_those_of_real_things(tensors, name, summary):
    assert held_by(tensors, f"__main__.{name}")["summary"].startswith(summary)


def test_blocks_of_two_sizes_from_one_line_get_no_mean_size(stepleak, python_for):
    script = """if True:
        import ctypes
        process = ctypes.PyDLL(None)
        for _ in range(40):
            for size in (131_072, 20_000):
                process.malloc(size)
            process.stepleak_step()
    """
    (finding,) = gating(stepleak.run(python_for("3.12"), "-c", script))
    assert finding["summary"] == "Heap blocks are never freed, about 2 per step"


def test_a_report_says_when_and_what_it_is_of(stepleak, python_for):
    before = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)
    command = (python_for("3.12"), JOBS / "holders_job.py", "library_global", "--token=hunter2", "<b>")
    job = stepleak.run(*command, env=LIBRARY)
    facts = job.report()["run"]
    started = datetime.datetime.strptime(facts["started"], "%Y-%m-%dT%H:%M:%S%z")
    assert before <= started <= datetime.datetime.now(datetime.timezone.utc)
    assert facts["command"][1:3] == [str(JOBS / "holders_job.py"), "library_global"]
    assert facts["python"].startswith("3.12.")
    assert facts["packages"] == {"keeping": "1.2.3"}
    for format in ("text", "markdown", "junit", "sarif", "html"):
        text = " ".join(stepleak("report", job.dump, "-f", format).stdout.split())
        for part in (
            f"{started:%Y-%m-%d %H:%M} UTC",
            "library_global",
            f"Python {facts['python']}",
            "keeping 1.2.3",
        ):
            assert part in text, format
        assert "hunter2" not in text
        assert format not in ("junit", "html") or "'<b>'" not in text


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["-c", "key = 1, 'hunter2'"], ["-c", "..."]),
        (["-W", "ignore", "-uc", "'hunter2'"], ["-W", "ignore", "-uc", "..."]),
        (["-c'hunter2'"], ["-c..."]),
        (["-m", "this", "-c", "config.yaml"], ["-m", "this", "-c", "config.yaml"]),
        (["-m", "this", "--api-keys", "hunter2"], ["-m", "this", "--api-keys", "***"]),
        (["-m", "this", "--user", "me:hunter2"], ["-m", "this", "--user", "***"]),
        (
            ["-m", "this", "https://a.example/b?v=1&sig=hunter2"],
            ["-m", "this", "https://a.example/b?v=1&sig=***"],
        ),
        (["-m", "this", "https://hooks.example/T0/hunter2"], ["-m", "this", "https://***"]),
    ],
)
def test_programs_and_secrets_are_left_out_of_the_command(stepleak, python_for, words, shown):
    report = stepleak.run(python_for("3.12"), *words).report()
    assert report["run"]["command"][1:] == shown
    assert "hunter2" not in json.dumps(report)


def test_marked_steps_around_updates_get_a_holder(stepleak, python_for):
    script = """if True:
        import ctypes, torch
        model, outputs = torch.nn.Linear(256, 256), []
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(60):
            outputs.append(model(torch.randn(64, 256)).detach())
            optimizer.step()
            ctypes.PyDLL(None).stepleak_step()
    """
    assert gating(stepleak.run(python_for("torch-2.10"), "-c", script))[0]["holder"]["name"] == "outputs"


def test_only_a_few_of_a_series_of_pools_pause_for_a_graph(run):
    graph_record = 14
    workers = run("many_pools").processes()[1:]
    paused = [worker for worker in workers if any(kind == graph_record for kind, _ in worker.records)]
    assert 0 < len(paused) <= 8 < len(workers)
