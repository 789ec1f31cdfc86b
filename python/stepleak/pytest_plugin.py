"""`pytest --stepleak` fails a test marked `no_leaks` if a model or tensor that it made outlives it."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import tempfile

import pytest

from . import _command, _released, _shim

# Set for the second pytest, so that it does not start a third if the shim fails to load.
_RESTARTED = "STEPLEAK_PYTEST_RESTARTED"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("stepleak").addoption(
        "--stepleak", action="store_true", help="run under stepleak, and check the tests marked no_leaks"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if not config.getoption("stepleak") or _shim.is_tracking():
        return None
    if _shim.is_loaded() or _RESTARTED in os.environ:
        raise pytest.UsageError(
            "--stepleak: nothing is being recorded. Unset STEPLEAK_DISABLE, or see `stepleak doctor`."
        )
    try:
        return _restart(config)
    except _shim.StepleakError as error:
        raise pytest.UsageError(f"--stepleak: {error}") from None


def _restart(config: pytest.Config) -> int:
    """The shim can only be loaded when a process starts, so this pytest waits for another."""
    arguments = [*config.invocation_params.args]
    is_program = arguments == sys.argv[1:] and "pytest" in " ".join(sys.orig_argv[: -len(arguments) or None])
    command = [sys.executable, *(sys.orig_argv[1:] if is_program else ["-m", "pytest", *arguments])]
    preload = f"{_command.output_of('lib').strip()}:{os.environ.get('LD_PRELOAD', '')}".rstrip(":")
    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()

    with tempfile.TemporaryDirectory(prefix="stepleak-") as dump:
        variables = {"STEPLEAK_DIR": dump, **os.environ, "LD_PRELOAD": preload, _RESTARTED: "1"}
        with subprocess.Popen(command, env=variables, cwd=config.invocation_params.dir) as child:
            return _wait(child)


def _wait(child: subprocess.Popen[bytes]) -> int:
    while child.returncode is None:
        try:
            child.wait()
        except KeyboardInterrupt:
            continue  # The terminal has told the child too, which ends with its own summary.
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "no_leaks(collect=True): with --stepleak, fail if a model or tensor made by the test outlives it",
    )


def pytest_report_header() -> list[str]:
    dump = _shim.dump_directory()
    return [] if dump is None else [f"stepleak: recording to {dump}"]


def pytest_runtest_setup(item: pytest.Item) -> None:
    marker = item.get_closest_marker("no_leaks")
    if marker is None or not (_shim.is_tracking() or item.config.getoption("stepleak")):
        return
    if marker.args or set(marker.kwargs) - {"collect"}:
        pytest.fail("no_leaks takes only collect=True or collect=False", pytrace=False)
    # A hook wrapper that fails a test needs a newer pluggy than some projects have, and every pytest in the
    # environment loads this plugin.
    vars(item)["runtest"] = functools.partial(_run_and_check, item, marker.kwargs.get("collect", True))


def _run_and_check(item: pytest.Item, collect: bool) -> None:
    __tracebackhide__ = True
    start = _released.start_check()
    type(item).runtest(item)
    try:
        _released.finish_check(start, collect=collect)
    except (_released.NotReleasedError, _shim.StepleakError) as error:
        raise pytest.fail.Exception(f"no_leaks: {error}", pytrace=False) from None
