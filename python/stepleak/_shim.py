"""Calls the shim, if it is loaded into this process."""

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class StepleakError(RuntimeError):
    """A check was asked for and could not be made."""


def _find(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    # Unlike CDLL, PyDLL keeps the GIL, which the shim needs to walk the object graph.
    function = getattr(ctypes.PyDLL(None), name, None) if sys.platform == "linux" else None
    if function is None:
        return lambda *_: None
    function.restype, function.argtypes = result, parameters
    found: Callable[..., Any] = function
    return found


_step = _find("stepleak_step", None)
_trial = _find("stepleak_trial", None)
_mark = _find("stepleak_mark", None, ctypes.c_char_p)
_snapshot = _find("stepleak_snapshot", None, ctypes.c_char_p)
_dump_directory = _find("stepleak_dump_directory", ctypes.c_char_p)


def step() -> None:
    """End one turn of the main loop. These steps replace those that stepleak finds by itself."""
    _step()


def trial() -> None:
    """Start a trial. Call it before building each model or trainer that the job builds again and again."""
    _trial()


def mark(name: str, *, holders: bool = False) -> None:
    """Take a snapshot that commands know as `mark:NAME`. With `holders`, record the object graph too."""
    (_snapshot if holders else _mark)(str(name).replace("\0", "").encode(errors="backslashreplace"))


def dump_directory() -> Path | None:
    directory = _dump_directory()
    return Path(os.fsdecode(directory)) if directory else None


def is_tracking() -> bool:
    """Whether stepleak is recording this process."""
    return dump_directory() is not None


def is_loaded() -> bool:
    """Whether the shim is in this process, even if it is disabled or has stopped."""
    return sys.platform == "linux" and hasattr(ctypes.PyDLL(None), "stepleak_step")
