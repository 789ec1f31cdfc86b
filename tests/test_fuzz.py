"""Fuzzes each parser briefly. STEPLEAK_FUZZ_SECONDS gives each target that long instead."""

import os
import re

import pytest

from support import fuzzer, samples
from support.dumpwriter import encode
from support.programs import execute

SECONDS = int(os.environ.get("STEPLEAK_FUZZ_SECONDS", "0"))
INPUTS = {"dump": 150, "graph": 20_000, "pack": 1000, "words": 5000}


def dumps():
    yield samples.training(steps=24).end().data
    yield samples.training(steps=6, trials=3, name=samples.HOSTILE, rank=1, world_size=2).end().data
    yield samples.out_of_memory().end(1).data


def packs():
    symbols = encode("libtorch.so", b"", 0, 0, 1, 0x1234, 2, "inlined", "a.h", 3, "add", "a.cpp", 9)
    members = [(b"a.stepleak", samples.training(steps=2, pid=pid).end().data) for pid in (100, 101)]
    yield samples.pack_content(members[:1], symbols)
    yield samples.pack_content([members[0], (b"b.stepleak", members[1][1]), (b"empty.stepleak", b"")])


SEEDS = {
    "dump": dumps,
    "graph": lambda: [samples.graph_stream(1, 3), samples.graph_stream(1, 30)],
    "pack": packs,
    "words": lambda: [
        b"4KiB/step",
        b"2 MB per 1,000 steps",
        b"1.5e3gb",
        b"90 s",
        b"train.py:*2\ntrain.py:22",
    ],
}


@pytest.fixture(scope="module")
def program():
    return fuzzer.build()


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_crashes_hangs_or_takes_a_gibibyte(program, target, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    seeds = list(SEEDS[target]())
    if target == "pack":
        seeds.append(samples.compress(seeds[0], tmp_path / "seed.steppack").read_bytes())
    for number, seed in enumerate(seeds):
        (corpus / f"seed{number}").write_bytes(seed)

    limits = ("-timeout=60", "-rss_limit_mb=1024", "-max_len=8192", "-print_funcs=0")
    length = (f"-max_total_time={SECONDS}",) if SECONDS else ("-seed=1", f"-runs={INPUTS[target]}")
    env = {"FUZZ_TARGET": target, "TMPDIR": tmp_path, "ASAN_OPTIONS": "quarantine_size_mb=32"}
    result = execute(
        program, *limits, *length, corpus, env=env, cwd=tmp_path, status=None, timeout=SECONDS + 900
    )
    assert result.returncode == 0, f"the input is in {tmp_path}:\n{result.stderr[-6000:]}"
    runs, edges = map(int, re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr).groups())
    print(f"{target}: {runs} inputs reached {edges} edges")
    assert runs > len(seeds) and edges > 100
