"""Programs that trackers tend to break behave under stepleak as they do alone.

Standard output and the exit status are compared. A program in hazards/ may carry these comments, in which
{root} is the built copy of that folder, and exits 77 if it cannot run on this machine:

    hazard-flags: ...       compiler flags, or interpreter flags for Python
    hazard-env: NAME=VALUE  set for both runs
    hazard-exit: N          its exit status, if not 0 (negative for a signal)
    hazard-needs: PACKAGE   it imports this, which only the tests' own Python has
"""

import re
import shutil
import sys
from pathlib import Path

import pytest

from support.programs import execute

HAZARDS = Path(__file__).parent / "hazards"
COMPILERS = {".c": ("cc", "-std=gnu11"), ".cpp": ("c++", "-std=gnu++17")}
# The optimiser must neither drop allocations nor change who calls dlopen and dlsym.
FLAGS = ("-O1", "-g", "-pthread", "-D_GNU_SOURCE", "-fno-builtin", "-fno-optimize-sibling-calls")
CANNOT_RUN = 77
MODES = {"default": (), "exact": ("--exact",)}


def names(*patterns):
    return sorted(path.name for pattern in patterns for path in (HAZARDS / "programs").glob(pattern))


def directive(source, name, root):
    words = " ".join(re.findall(rf"hazard-{name}: (.*)", source.read_text())).split()
    return [word.replace("{root}", str(root)) for word in words]


def needs_package(name):
    return bool(directive(HAZARDS / "programs" / name, "needs", HAZARDS))


def build(source, root, *flags, suffix=""):
    output = source.with_suffix(suffix)
    own_flags = directive(source, "flags", root)
    execute(
        *COMPILERS[source.suffix], *FLAGS, *flags, source, "-o", output, *own_flags, "-ldl", cwd=source.parent
    )
    return output


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    copy = shutil.copytree(HAZARDS, tmp_path_factory.mktemp("built") / "hazards")
    for pattern in ("libs/private/*.c", "libs/*.c*"):
        for source in copy.glob(pattern):
            build(source, copy, "-shared", "-fPIC", suffix=".so")
    return copy


def compare(stepleak, root, source, command, modes):
    env = {"HAZARD_LIBS": root / "libs"} | dict(word.split("=", 1) for word in directive(source, "env", root))
    bare = execute(*command, env=env, status=None, cwd=stepleak.folder, timeout=120)
    if bare.returncode == CANNOT_RUN:
        pytest.skip("it cannot run on this machine")
    assert [str(bare.returncode)] == (directive(source, "exit", root) or ["0"]), bare.stdout
    for mode in modes:
        tracked = stepleak.run(*command, flags=MODES[mode], env=env, status=bare.returncode, timeout=120)
        assert tracked.job.stdout == bare.stdout, mode
        assert any(file.stat().st_size for file in tracked.dump.glob("*.stepleak")), mode


@pytest.mark.parametrize("name", names("*.c", "*.cpp"))
def test_native_program(stepleak, root, name):
    source = root / "programs" / name
    compare(stepleak, root, source, [build(source, root)], MODES)


@pytest.mark.parametrize("name", names("*.py"))
def test_python_program(stepleak, root, name):
    source = root / "programs" / name
    modes = MODES if needs_package(name) else ["default"]
    compare(stepleak, root, source, [sys.executable, *directive(source, "flags", root), source], modes)


@pytest.mark.parametrize("name", [name for name in names("*.py") if not needs_package(name)])
def test_python_program_in_exact_mode_on_every_version(stepleak, root, every_python, name):
    source = root / "programs" / name
    compare(stepleak, root, source, [every_python, *directive(source, "flags", root), source], ["exact"])
