"""Builds the aarch64 wheel on x86-64, and runs other modules' tests on it under scripts/emulate."""

import functools
import json
import os
import shutil
from pathlib import Path

import pytest

from support.product import EXECUTABLE
from support.programs import ROOT, execute

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        os.uname().machine != "x86_64" or not shutil.which("micromamba"),
        reason="it needs x86-64 and micromamba",
    ),
]

HOURS = 2 * 3600
PROCESSOR = "tests/aarch64/test_processor.py"
# qemu-user cannot run these, even bare.
NEED_A_KERNEL = "address_limit or errno_kept or user_namespace or waiting_for_children"
DEPEND_ON_PAGES = (
    "fiber or jit_frames or malloc_edges or mapping_in or operator_new or tiny_stack or write_barrier"
)
ATTACHING = (
    "attaching_keeps or attaching_neither or test_takeover or a_leak_has_its_line or however_it_is_linked"
)


class Guest:
    """A folder that the emulators see, with the wheel installed in it."""

    def __init__(self, folder):
        self.folder = folder
        self.stepleak = folder / "venv/bin/stepleak"
        wheel = execute(ROOT / "scripts/wheel", "aarch64", timeout=HOURS).stdout.strip()
        self.execute("python3", "-m", "venv", "--without-pip", "venv")
        self.execute("pip", "--python", "venv", "install", "--no-index", wheel)

    def execute(self, *command, emulator="user", status=0):
        return execute(
            ROOT / "scripts/emulate", emulator, self.folder, *command, status=status, timeout=HOURS
        )

    def pytest(self, emulator, *arguments):
        """Asserts that it selects tests, and that they pass."""
        env = (
            "env",
            "--chdir",
            ROOT,
            f"STEPLEAK_TEST_EXECUTABLE={self.stepleak}",
            "PYTHONDONTWRITEBYTECODE=1",
        )
        command = ("python3", "-m", "pytest", "--quiet", "-p", "no:cacheprovider", *arguments)
        output = self.execute(*env, *command, emulator=emulator).stdout
        print(output)
        assert " passed" in output.splitlines()[-1]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    return Guest(tmp_path_factory.mktemp("guest"))


def test_the_unit_tests_pass():
    toolchain = Path(execute(ROOT / "scripts/toolchain-for", "aarch64", timeout=HOURS).stdout.strip())
    build = ROOT / "build-aarch64"
    shutil.rmtree(build, ignore_errors=True)
    # With the wheel's options, ccache has the analyzer already.
    execute("meson", "setup", build, ROOT, "--cross-file", toolchain / "machine.ini", "-Db_ndebug=if-release")
    print(execute("meson", "test", "-C", build, "--print-errorlogs", "-t", 10, timeout=HOURS).stdout)


def test_stacks_and_pools(guest):
    guest.pytest("user", PROCESSOR, "tests/shim/test_library_addresses.py", "-k", "not attaching")


def test_hazards(guest):
    guest.pytest("user", "tests/test_hazards.py", "-k", f"not ({NEED_A_KERNEL})")


def test_hazards_with_large_pages(guest):
    assert guest.execute("getconf", "PAGESIZE", emulator="system").stdout.split() == ["65536"]
    guest.pytest("system", "tests/test_hazards.py", "-k", f"{NEED_A_KERNEL} or {DEPEND_ON_PAGES}")


def test_attaching_with_large_pages(guest):
    modules = (PROCESSOR, "tests/attach/test_takeover.py", "tests/attach/test_findings.py")
    guest.pytest("system", *modules, "-k", ATTACHING)


def test_each_processor_reads_the_others_dump(guest):
    def record(run, name):
        run("cc", "-g", f"-I{ROOT}/include", ROOT / "tests/shim/loop.c", "-o", name)
        run(executables[run], "run", "-o", f"{name}-dump", "--", f"./{name}", "keep=100")
        run(executables[run], "pack", f"{name}-dump", "-o", f"{name}.steppack")

    def findings(run, dump):
        return json.loads(run(executables[run], "check", dump, "--format", "json", status=1).stdout)[
            "findings"
        ]

    native = functools.partial(execute, cwd=guest.folder)
    executables = {native: EXECUTABLE, guest.execute: guest.stepleak}
    for writer, reader, name in ((native, guest.execute, "x86_64"), (guest.execute, native, "aarch64")):
        record(writer, name)
        assert findings(reader, f"{name}.steppack") == findings(writer, f"{name}-dump")
        (finding,) = findings(reader, f"{name}-dump")
        assert finding["bytes_per_unit"] == pytest.approx(6400, rel=0.02)
        assert [frame["function"] for frame in finding["sites"][0]["frames"][:2]] == ["make_record", "main"]
