"""Programs that trackers tend to break behave under stepleak as they do alone.

Standard output and the exit status are compared, and each process must be tracked to its end. A program in
hazards/ may carry these comments, in which {root} is the built copy of that folder, and exits 77 if it cannot
run on this machine:

    hazard-flags: ...       compiler flags, or interpreter flags for Python
    hazard-env: NAME=VALUE  set for both runs
    hazard-exit: N          its exit status, if not 0 (negative for a signal)
    hazard-needs: PACKAGE   it imports this, which only the tests' own Python has
    hazard-no-end: WHOSE    the file of the `first` process or those of its `children` may have no end
    hazard-stops: CAUSE     it is meant to stop the tracking, and the shim gives a cause with these words
"""

import re
import sys

import pytest

from support.hazards import CANNOT_RUN, build, built_copy, directive, names, needs_package, variables
from support.programs import execute

STOPPED = "stepleak: tracking stopped"
MODES = {"default": (), "exact": ("--exact",)}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return built_copy(tmp_path_factory.mktemp("built"))


def lapses(run, source, root):
    """Each sign that tracking did not last as long as the program."""
    signs = [line for line in run.job.stderr.splitlines() if STOPPED in line]
    processes = run.processes()
    if not processes:
        return [*signs, "no file"]
    for process in processes:
        signs += [text for severity, text in process.problems if severity == "stopped"]
    if "churn_slowly" in source.read_text() and not any(process.at("time") for process in processes):
        signs.append("no snapshot by time")

    # Each exec starts a new file, and only the last one of a process ends.
    first, *children = {process.pid: process for process in processes}.values()
    excused = directive(source, "no-end", root)
    due = [first] * ("first" not in excused) + children * ("children" not in excused)
    return signs + [f"no end in {p.path.name}" for p in due if not (p.ended and p.at("exit"))]


def compare(stepleak, root, source, command, modes):
    env = variables(source, root)
    bare = execute(*command, env=env, status=None, cwd=stepleak.folder, timeout=120)
    if bare.returncode == CANNOT_RUN:
        pytest.skip("it cannot run on this machine")
    assert [str(bare.returncode)] == (directive(source, "exit", root) or ["0"]), bare.stdout
    for mode in modes:
        tracked = stepleak.run(*command, flags=MODES[mode], env=env, status=bare.returncode, timeout=120)
        assert tracked.job.stdout == bare.stdout, mode
        if cause := " ".join(directive(source, "stops", root)):
            assert re.search(f"{STOPPED}.*{re.escape(cause)}", tracked.job.stderr), mode
        else:
            assert lapses(tracked, source, root) == [], mode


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


def test_a_stop_that_is_not_declared_fails(stepleak, root):
    declared = root / "programs/file_size_limit.c"
    source = declared.with_name("undeclared.c")
    source.write_text(declared.read_text().replace("hazard-stops", "comment"))
    with pytest.raises(AssertionError, match=STOPPED):
        compare(stepleak, root, source, [build(source, root)], ["default"])
