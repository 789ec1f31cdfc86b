"""Runs and compiles the programs that the tests use."""

import contextlib
import functools
import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PYTHON_VERSIONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
TORCH_RELEASES = ("torch-2.1", "torch-2.6", "torch-2.10", "torch-2.14", "torch-2.16")
JOB_VARIABLES = {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1", "GLOO_SOCKET_IFNAME": "lo"}


def environment(extra=None):
    """The tests' environment without any stepleak setting. A value of None in `extra` removes a variable."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("STEPLEAK_")}
    merged = inherited | JOB_VARIABLES | (extra or {})
    return {key: str(value) for key, value in merged.items() if value is not None}


@contextlib.contextmanager
def started(*command, env=None, **options):
    """Starts a command with piped text streams, and kills whatever is left of it after the block."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = streams | {"text": True, "errors": "replace"} | options
    arguments = [str(word) for word in command]
    with subprocess.Popen(arguments, env=environment(env), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def execute(*command, status=0, input=None, timeout=300, **options):
    """Runs a command to its end and asserts its exit status, unless `status` is None."""
    with started(*command, **options) as process:
        stdout, stderr = process.communicate(input, timeout)
    assert status in (None, process.returncode), (
        f"{' '.join(process.args)} exited {process.returncode}, not {status}:\n{stdout}\n{stderr}"
    )
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@functools.cache
def python_for(name):
    """The interpreter for a name that scripts/python-for knows, such as "3.14" or "torch-2.10"."""
    result = execute(ROOT / "scripts/python-for", name, status=None, timeout=3600)
    if result.returncode == 3:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def nvidia_library(name):
    """The path of a library of NVIDIA's: libcudart.so.12, libcudart.so.13, libcudart_static.a, ..."""
    return Path(execute(sys.executable, ROOT / "packaging/find_cuda.py", name).stdout.strip())


def cuda_include_flags():
    folders = execute(sys.executable, ROOT / "packaging/find_cuda.py", "include").stdout.splitlines()
    return [f"-isystem{folder}" for folder in folders if folder != "/usr/include"]


class Compiler:
    """Compiles a C or C++ file, named relative to tests/, once for each set of flags."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, source, *flags, name=None):
        source = ROOT / "tests" / source
        key = hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:8]
        output = self.folder / key / (name or source.stem)
        if not output.exists():
            output.parent.mkdir(exist_ok=True)
            compiler = ("cc", "-std=gnu11") if source.suffix == ".c" else ("c++", "-std=c++20")
            execute(*compiler, "-g", "-pthread", f"-I{ROOT}/include", source, "-o", output, *flags, "-ldl")
        return output

    def library(self, source, *flags, name=None):
        return self(source, "-shared", "-fPIC", *flags, name=name or f"lib{Path(source).stem}.so")
