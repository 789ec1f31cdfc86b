"""Runs the `stepleak` command."""

import os
import shutil
import subprocess
import sys
import sysconfig

from ._shim import StepleakError


def _executable() -> str:
    # The environment that holds this package need not be active.
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), *os.get_exec_path()]
    found = shutil.which("stepleak", path=os.pathsep.join(folders))
    if found is None:
        raise StepleakError("the `stepleak` command was not found: install it, or add its folder to PATH")
    return found


def output_of(*arguments: str) -> str:
    # The command must not add a file of its own to the dump that it reads.
    variables = {**os.environ, "STEPLEAK_DISABLE": "1"}
    result = subprocess.run(
        [_executable(), *arguments],
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
    )
    if result.returncode != 0:
        raise StepleakError(f"`stepleak {arguments[0]}` exited {result.returncode}: {result.stderr.strip()}")
    return result.stdout
