"""Builds the programs of tests/hazards. test_hazards.py describes their comments."""

import re
import shutil

from support.programs import ROOT, execute

HAZARDS = ROOT / "tests/hazards"
COMPILERS = {".c": ("cc", "-std=gnu11"), ".cpp": ("c++", "-std=gnu++17")}
# The optimiser must neither drop allocations nor change who calls dlopen and dlsym.
FLAGS = ("-O1", "-g", "-pthread", "-D_GNU_SOURCE", "-fno-builtin", "-fno-optimize-sibling-calls")
CANNOT_RUN = 77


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


def built_copy(folder):
    """With its libraries built."""
    copy = shutil.copytree(HAZARDS, folder / "hazards")
    for pattern in ("libs/private/*.c", "libs/*.c*"):
        for source in copy.glob(pattern):
            build(source, copy, "-shared", "-fPIC", suffix=".so")
    return copy


def variables(source, root):
    return {"HAZARD_LIBS": root / "libs"} | dict(
        word.split("=", 1) for word in directive(source, "env", root)
    )
