"""Drives the stepleak under test: the one in the build folder, or an installed one."""

import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios
from dataclasses import dataclass
from pathlib import Path

from support import dumpfile
from support.programs import ROOT, execute

BUILD = Path(os.environ.get("STEPLEAK_BUILD_DIR", ROOT / "build")).resolve()

if installed := os.environ.get("STEPLEAK_TEST_EXECUTABLE"):
    EXECUTABLE = Path(installed).resolve()
    SHIM = EXECUTABLE.parents[1] / "lib/stepleak/libstepleak.so"
else:
    EXECUTABLE = BUILD / "analyzer/stepleak"
    SHIM = BUILD / "shim/libstepleak.so"


def preload_variables(dump):
    return {"LD_PRELOAD": SHIM, "STEPLEAK_DIR": dump}


@dataclass
class Run:
    """A job that has ended, and its dump."""

    job: subprocess.CompletedProcess
    dump: Path

    def report(self, *options):
        return json.loads(execute(EXECUTABLE, "report", self.dump, "--format", "json", *options).stdout)

    def check(self, *options, status):
        """Asserts the exit status of `check` and returns its JSON report."""
        command = (EXECUTABLE, "check", self.dump, "--format", "json", *options)
        return json.loads(execute(*command, status=status, cwd=self.dump.parent).stdout)

    def diff(self, start, end):
        return json.loads(execute(EXECUTABLE, "diff", self.dump, start, end, "--format", "json").stdout)

    def processes(self):
        """The dump's files in the order of their start, read without the analyzer."""
        return dumpfile.read_dump(self.dump)


class Stepleak:
    """Runs commands in one folder. Keyword arguments go to `execute`: status, env, input, timeout, ..."""

    def __init__(self, folder):
        self.folder = folder
        self.runs = 0

    def __call__(self, *arguments, **options):
        return execute(EXECUTABLE, *arguments, **{"cwd": self.folder} | options)

    def on_terminal(self, *arguments, columns=0, env=None):
        """What a command shows on a terminal. It must fit the terminal's buffer of a few kilobytes."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self(*arguments, stdout=theirs, env={"TERM": "xterm", "NO_COLOR": None} | (env or {}))
        os.close(theirs)
        screen = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                screen += chunk
        return screen.decode()

    def run(self, *job, flags=(), **options):
        """Tracks a job with `stepleak run`."""
        dump = self.new_dump()
        return Run(self("run", "-o", dump, *flags, "--", *job, **options), dump)

    def preload(self, *job, exact=False, env=None, **options):
        """Tracks a job with LD_PRELOAD alone."""
        dump = self.new_dump()
        env = preload_variables(dump) | {"STEPLEAK_EXACT": "1" if exact else None} | (env or {})
        return Run(execute(*job, env=env, **{"cwd": self.folder} | options), dump)

    def new_dump(self):
        self.runs += 1
        return self.folder / f"dump{self.runs}"
