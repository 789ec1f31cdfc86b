"""What `why` shows, and what it says when it has nothing to show."""

import json
import re
import sys

import pytest

from support import samples, scenes
from support.dumpwriter import ProcessWriter

JOB = """
import ctypes
class Item:
    def __init__(self, before=None):
        self.before, self.data = before, bytearray(20_000)
class Link(Item):
    pass
fixed, growing, chain, process = [Item() for _ in range(30)], [], None, ctypes.PyDLL(None)
for step in range(60):
    growing.append(Item())
    chain = Link(chain)
    process.stepleak_step()
process.stepleak_snapshot(b"last")
"""


@pytest.fixture
def dump(tmp_path):
    return samples.training().end().save(tmp_path / "dump")


def test_plumbing_is_folded_and_every_python_frame_is_kept(stepleak, tmp_path):
    writer = ProcessWriter(python="3.12.0")
    native = [("libtorch.so", address) for address in range(1, 31)]
    library = [("call", "/site-packages/torch/module.py", 5)] * 3
    site = writer.site("heap", *native, *library, ("train", "train.py", 7))
    scenes.play(writer, {site: scenes.leak(9000)}).end().save(tmp_path / "dump")
    stack = stepleak("why", "dump", "1").stdout.split("allocated at\n")[1]
    assert [line.strip() for line in stack.splitlines()] == [
        "libtorch.so+0x1",
        "... 29 frames",
        *["torch/module.py:5 in call"] * 3,
        "* train.py:7 in train",
        "",
        "--all shows the folded frames: allocators, dispatch and start-up.",
    ]
    assert stepleak("why", "dump", "1", "--all").stdout.count("libtorch.so+") == 30


def test_a_terminal_gets_colour_and_wrapped_prose(stepleak, dump):
    coloured = stepleak.on_terminal("why", dump, "1", columns=60)
    assert "\x1b[1;33m    * train.py:7" in coloured and "\x1b[2m      torch/linear.py:40" in coloured
    plain = stepleak.on_terminal("why", dump, "1", columns=60, env={"NO_COLOR": "1"})
    assert plain == re.sub(r"\x1b\[[\d;]*m", "", coloured) and max(map(len, plain.splitlines())) <= 60


def test_a_graph_that_is_older_than_the_moment_is_named(stepleak, dump):
    options = ("Tensor", "--at", "step:45", "--since", "step:50")
    assert "The object graph is from step 40" in stepleak("why", dump, *options).stdout
    assert "Choose an earlier --since" in stepleak("why", dump, *options, "-f", "json").stderr


def test_a_word_that_is_no_live_type_gets_the_near_type_or_finding(stepleak, dump):
    finding = json.loads(stepleak("report", dump, "-f", "json").stdout)["findings"][0]["id"]
    for word, meant in {
        "tensor": "Tensor",
        "Tnesor": "Tensor",
        finding[:5]: finding,
        "train.py:7": finding,
    }.items():
        result = stepleak("why", "dump", word, status=None)
        assert f"did you mean `stepleak why dump {meant}`?" in result.stdout + result.stderr
    assert "did you mean" not in stepleak("why", dump, "Tensor", "Optimizer").stdout


def test_only_what_grows_gets_advice(stepleak):
    dump = stepleak.run(sys.executable, "-c", JOB, flags=["--exact"]).dump
    groups = stepleak("why", dump, "Item", "Link", "--at", "mark:last").stdout.split("\n\n")
    for name, grows in {"fixed": False, "growing": True, "chain": True}.items():
        (group,) = (group for group in groups if f"path       __main__.{name} " in group)
        assert ("   next  " in group, "as part of finding" in group) == (grows, grows), group
