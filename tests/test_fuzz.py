"""Fuzzes each parser briefly. STEPLEAK_FUZZ_SECONDS shares that time among optimised targets."""

import os
import random
import re

import pytest

from support import fuzzer, random_usage, samples, scenes, seeds
from support.dumpwriter import ProcessWriter, encode
from support.programs import ROOT, execute

SECONDS = int(os.environ.get("STEPLEAK_FUZZ_SECONDS", "0"))
RELEASED = ROOT / "tests/released/1"
# The inputs of a brief run, and the share of a long one.
EFFORT = {
    "dump": (150, 0.5),
    "graph": (1000, 0.25),
    "pack": (1000, 0.05),
    "policy": (2000, 0.1),
    "words": (5000, 0.1),
}


@pytest.fixture(scope="module")
def excerpts(module_stepleak, python_for, compiled):
    """Small files and graphs, cut from the dumps of real jobs."""
    jobs = [(python_for("3.12"), "python_job.py", compiled.library("holders/keeper.c"))]
    if SECONDS:
        jobs.append((python_for("torch-2.10"), "torch_job.py"))
    runs = [module_stepleak.preload(*job, cwd=ROOT / "tests/holders") for job in jobs]
    return [excerpt for run in runs for excerpt in seeds.excerpts(run.processes()[0])]


@pytest.fixture
def dump_seeds(excerpts, stepleak, compiled):
    """A seed of several files has them end to end."""
    leaking = {7: scenes.leak(10_000)}
    absurd = ProcessWriter()
    scenes.play(absurd, {absurd.site("heap"): scenes.flat, scenes.line(absurd, 7): lambda _: (1, 2**50)}, 22)
    own_kinds = ProcessWriter().declare_pool("jax", memory_words="JAX arrays").declare_steps("request")
    on_devices = {scenes.line(own_kinds, 7, "jax", device=device): scenes.leak(10_000) for device in (0, 1)}
    scenes.play(own_kinds, on_devices, 22, boundary="request").peak("jax", 10**6, {}, device=1)
    families = [
        [absurd],
        [
            scenes.job(leaking, 22, pid=pid, rank=pid % 2, world_size=2, restart=pid // 4)
            for pid in range(2, 6)
        ],
        [scenes.job({}, 22), scenes.job(leaking, 22, "batch", pid=101, parent_pid=100, origin="fork")],
        [scenes.job(leaking, 12, "time", 10**9), scenes.job({}, 2, pid=102, run="older")],
        [samples.training(steps=24)],
        [samples.training(steps=6, trials=3, name=samples.HOSTILE, rank=1, world_size=2)],
        [samples.out_of_memory()],
        [
            samples.known_peak()
            .record("tensor_peak", 2, 0, 1, 1, 10**9, 1, 1000, 2, 2, 100, 2)
            .record("host_peak", 1, 1, 50_000_000)
        ],
        [samples.training(steps=24, version=1)],
        [own_kinds],
        *([random_usage.made_up(random.Random(seed))[0]] for seed in range(3)),
        [
            scenes.job({}, 22).child(101, 1, 200),
            random_usage.made_up(random.Random(3), pid=101, parent_pid=100, origin="fork")[0],
        ],
    ]
    native = stepleak.preload(compiled("shim/family.c")).processes()
    return [
        *(file for file, _ in excerpts),
        *(b"".join(writer.end().data for writer in family) for family in families),
        b"".join(process.path.read_bytes() for process in native),
    ]


@pytest.fixture
def graph_seeds(excerpts):
    return [samples.graph_stream(1, 3), *(graph for _, graph in excerpts)]


@pytest.fixture
def pack_seeds(tmp_path):
    symbols = encode("libtorch.so", b"", 0, 0, 1, 0x1234, 2, "inlined", "a.h", 3, "add", "a.cpp", 9)
    first, second = (samples.training(steps=2, pid=pid).end().data for pid in (100, 101))
    one = samples.pack_content([(b"a.stepleak", first)], symbols)
    three = samples.pack_content([(b"a.stepleak", first), (b"b.stepleak", second), (b"empty.stepleak", b"")])
    return [one, three, samples.compress(one, tmp_path / "seed.steppack").read_bytes()]


@pytest.fixture
def policy_seeds():
    return [
        (RELEASED / "stepleak.toml").read_bytes(),
        (RELEASED / "baseline.json").read_bytes(),
        b'[tool.stepleak]\nmax-unexplained = "1MB/step"\n'
        b'[[tool.stepleak.suppress]]\nid = "7c1e90ab"\nreason = "x"',
        b'suppress = [{frame = "train.py:*", holder = "history", reason = "x", expires = 2001-01-31}]',
    ]


@pytest.fixture
def words_seeds():
    return [
        *(b"4KiB/step", b"2 MB per 1,000 steps", b"1.5e3gb", b"90 s", b"step:1", b"mark:warm", b"time:0.5"),
        *(b"train.py:*2\ntrain.py:22", b"_ZNKSt6vectorIiSaIiEEixEm", b"--token=x a://u:p@h?key=y Bearer z"),
    ]


@pytest.fixture(scope="module")
def program():
    return fuzzer.build(optimised=SECONDS > 0)


@pytest.mark.parametrize("target", EFFORT)
def test_no_input_crashes_hangs_or_takes_a_gibibyte(program, target, tmp_path, request):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(request.getfixturevalue(f"{target}_seeds")):
        (corpus / f"seed{number}").write_bytes(seed)

    inputs, share = EFFORT[target]
    # The entropic schedule's bookkeeping would take most of the time.
    limits = ("-timeout=60", "-rss_limit_mb=1024", "-max_len=16384", "-print_funcs=0", "-entropic=0")
    length = (f"-max_total_time={SECONDS * share + 1:.0f}",) if SECONDS else ("-seed=1", f"-runs={inputs}")
    env = {
        "FUZZ_TARGET": target,
        "TMPDIR": tmp_path,
        "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=0",
    }
    # libFuzzer goes by the peak of resident memory, which a direct child would inherit from pytest.
    command = ("sh", "-c", '"$@"; exit', "sh", program, *limits, *length, corpus)
    result = execute(*command, env=env, cwd=tmp_path, status=None, timeout=SECONDS + 900)
    assert result.returncode == 0, f"the input is in {tmp_path}:\n{result.stderr[-6000:]}"
    runs, edges = map(int, re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr).groups())
    print(f"{target}: {runs} inputs reached {edges} edges")
    assert runs > 100 and edges > 500
