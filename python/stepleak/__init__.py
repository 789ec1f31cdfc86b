"""Tells stepleak about a job from the inside. Without the shim, nothing here does anything."""

from ._notebook import load_ipython_extension
from ._released import NotReleasedError, expect_released
from ._shim import Pool, StepleakError, is_tracking, mark, step, trial

__all__ = [
    "NotReleasedError",
    "Pool",
    "StepleakError",
    "expect_released",
    "is_tracking",
    "load_ipython_extension",
    "mark",
    "step",
    "trial",
]
