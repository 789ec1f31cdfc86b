"""Live bytes and blocks by site, against programs that know theirs."""

import ctypes.util
import mmap

import pytest

from support.product import BUILD, SHIM
from support.programs import execute

ALLOCATORS = ["jemalloc", "tcmalloc_minimal", "mimalloc"]
BLOCKS = 4 * 500
PAGE = mmap.PAGESIZE
HEAP_SIZES = {
    "keep_malloc": 101,
    "keep_calloc": 102,
    "keep_realloc": 103,
    "keep_reallocarray": 104,
    "keep_posix_memalign": 105,
    "keep_aligned_alloc": 128,
    "keep_memalign": 106,
    "keep_strdup": 12,
    "keep_large": 200_000,
    "keep_new": 108,
    "keep_new_array": 109,
    "keep_aligned_new": 192,
    "keep_after_failed_realloc": 110,
    "keep_below_alloca": 111,
    "keep_below_realigned_stack": 112,
}
EXPECTED = {name: ("heap", size * BLOCKS, BLOCKS) for name, size in HEAP_SIZES.items()} | {
    "keep_mmap": ("mmap", 4 * PAGE * BLOCKS, 2 * BLOCKS),
    "keep_mremap": ("mmap", 3 * PAGE * BLOCKS, BLOCKS),
}


def by_function(difference):
    totals = {}
    for site in difference["sites"]:
        functions = [frame.get("function") or "" for frame in site["frames"]]
        if name := next((function for function in functions if function.startswith("keep_")), None):
            _, size, blocks = totals.get(name, (None, 0, 0))
            totals[name] = (site["domain"], size + site["bytes"], blocks + site["blocks"])
    return totals


def installed(library):
    return ctypes.util.find_library(library) or pytest.skip(f"lib{library} is not installed")


@pytest.mark.parametrize("allocator", [None, *ALLOCATORS])
def test_exact_mode_counts_every_site_to_the_byte_across_threads(stepleak, compiled, allocator):
    env = {"LD_PRELOAD": allocator and installed(allocator)}
    run = stepleak.run(compiled("shim/known_sites.cpp", "-O2"), flags=["--exact"], env=env)
    difference = run.diff("mark:before", "mark:kept")
    assert difference["exact"]
    assert by_function(difference) == EXPECTED
    assert by_function(run.diff("mark:before", "mark:freed")) == {}


@pytest.mark.parametrize("allocator", [None, *ALLOCATORS])
def test_the_default_mode_counts_each_block_once(stepleak, compiled, allocator):
    env = {"LD_PRELOAD": allocator and installed(allocator)}
    [process] = stepleak.run(compiled("shim/known_sites.cpp", "-O2"), env=env).processes()
    before, kept, freed = (process.mark(label).total("heap") for label in ("before", "kept", "freed"))
    assert kept.blocks - before.blocks == len(HEAP_SIZES) * BLOCKS
    assert freed.blocks == before.blocks


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_an_allocator_ahead_of_the_shim_serves_the_job_and_fails_the_gate(stepleak, compiled, allocator):
    run = stepleak.preload(
        compiled("shim/loop.c"), "keep=200", env={"LD_PRELOAD": f"{installed(allocator)}:{SHIM}"}
    )
    assert run.job.stdout == "done\n"
    assert "first in LD_PRELOAD" in str(run.check(status=3))


@pytest.mark.parametrize(
    "flags",
    [("-fno-pie", "-no-pie", "-O2"), ("-fPIE", "-pie"), ("-masm=intel",), ("-static",)],
    ids=" ".join,
)
def test_the_header_works_with_and_without_the_shim(stepleak, compiled, flags):
    program = compiled("shim/loop.c", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *flags)
    assert stepleak.preload(program, env={"LD_PRELOAD": None}).job.stdout == "done\n"
    if "-static" not in flags:
        [process] = stepleak.preload(program, "steps=7").processes()
        assert [snapshot.number for snapshot in process.at("explicit_step")] == [1, 2, 3, 4, 5, 6, 7]


def test_the_ledger_agrees_with_a_simple_model_under_thread_sanitizer():
    # Older runtimes of ThreadSanitizer cannot cope with today's address randomisation.
    result = execute("setarch", "-R", BUILD / "tests/shim/ledger_model")
    assert result.stdout.endswith("blocks agree\n")
