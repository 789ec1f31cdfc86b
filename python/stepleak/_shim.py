"""Calls the shim, if it is loaded into this process."""

import ctypes
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class StepleakError(RuntimeError):
    """A check was asked for and could not be made."""


class _Functions:
    """The shim's, or stand-ins that do nothing."""

    def __init__(self) -> None:
        self.library = _open_shim()
        self.step = self._find("stepleak_step", None)
        self.trial = self._find("stepleak_trial", None)
        self.mark = self._find("stepleak_mark", None, ctypes.c_char_p)
        self.snapshot = self._find("stepleak_snapshot", None, ctypes.c_char_p)
        self.pool = self._find("stepleak_pool", ctypes.c_int, ctypes.c_char_p)
        self.allocated = self._find(
            "stepleak_allocated", None, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t
        )
        self.released = self._find("stepleak_released", None, ctypes.c_int, ctypes.c_void_p)
        self.dump_directory = self._find("stepleak_dump_directory", ctypes.c_char_p)

    def _find(self, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        function = getattr(self.library, name, None)
        if function is None:
            return lambda *_: None
        function.restype, function.argtypes = result, parameters
        found: Callable[..., Any] = function
        return found


def _open_shim() -> ctypes.PyDLL | None:
    """Unlike CDLL, PyDLL keeps the GIL, which the shim needs to walk the object graph."""
    if sys.platform != "linux":
        return None
    if hasattr(program := ctypes.PyDLL(None), "stepleak_step"):
        return program
    try:
        return ctypes.PyDLL("libstepleak.so", mode=os.RTLD_NOLOAD)
    except OSError:
        return None


_shim = _Functions()


def connect() -> None:
    """The shim calls this when `stepleak attach` has loaded it."""
    global _shim
    _shim = _Functions()


def step() -> None:
    """End one turn of the main loop. These steps replace those that stepleak finds by itself."""
    _shim.step()


def trial() -> None:
    """Start a trial. Call it before building each model or trainer that the job builds again and again."""
    _shim.trial()


def mark(name: str, *, holders: bool = False) -> None:
    """Take a snapshot that commands know as `mark:NAME`. With `holders`, record the object graph too."""
    (_shim.snapshot if holders else _shim.mark)(str(name).replace("\0", "").encode(errors="backslashreplace"))


class Pool:
    """An allocator that hands out parts of larger blocks, on the host or on a GPU. `name` is its domain."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch("[a-z0-9_]{1,32}", name):
            raise ValueError(f"{name!r} cannot name a pool: use 1 to 32 of a-z, 0-9 and _")
        self.name = name
        self._number = _shim.pool(name.encode()) or 0

    def __reduce__(self) -> tuple[type["Pool"], tuple[str]]:
        return Pool, (self.name,)  # Each process numbers its own pools.

    def allocated(self, address: int, size: int) -> None:
        """Call it after the allocator has chosen a block, on the thread that asked for it."""
        _shim.allocated(self._number, address, size)

    def released(self, address: int) -> None:
        """Call it before the allocator takes the block back."""
        _shim.released(self._number, address)


def dump_directory() -> Path | None:
    directory = _shim.dump_directory()
    return Path(os.fsdecode(directory)) if directory else None


def is_tracking() -> bool:
    """Whether stepleak is recording this process."""
    return dump_directory() is not None


def is_loaded() -> bool:
    """Whether the shim is in this process, even if it is disabled or has stopped."""
    return _shim.library is not None
