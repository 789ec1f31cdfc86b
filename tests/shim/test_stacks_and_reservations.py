"""Threads and reserved address space count from the moment at which they take memory."""

import pytest

PROGRAM = "shim/stacks_and_reservations.c"


@pytest.mark.parametrize(
    ("way", "size", "summary"),
    [
        ("waiting_thread", 32_000, "Threads"),
        ("unjoined_thread", 32_000, "Threads"),
        ("commit", 65_536, "A buffer"),
        ("hide", 65_536, "Mappings"),
    ],
)
def test_a_leak_gates_with_its_function(stepleak, compiled, way, size, summary):
    findings = stepleak.preload(compiled(PROGRAM), way).check(status=1)["findings"]
    [finding] = [finding for finding in findings if finding["gating"]]
    assert (finding["domains"][0], finding["bytes_per_unit"]) == ("mmap", pytest.approx(size, rel=0.02))
    assert way in [frame["function"] for frame in finding["sites"][0]["frames"]]
    assert finding["summary"].startswith(summary)


def test_pieces_of_a_reservation_that_one_site_commits_join(stepleak, compiled):
    [process] = stepleak.preload(compiled(PROGRAM), "commit").processes()
    assert process.at("explicit_step")[-1].total("mmap") == (60 * 65_536, 1)


def test_threads_that_end_and_pages_that_are_given_back_or_counted_already_pass(stepleak, compiled):
    run = stepleak.preload(compiled(PROGRAM), "healthy")
    run.check(status=0)
    assert run.processes()[0].at("explicit_step")[-1].total("mmap").bytes < 500_000
