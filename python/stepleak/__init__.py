"""Tells stepleak about a job from the inside. Without the shim, nothing here does anything."""

from ._released import NotReleasedError, expect_released
from ._shim import StepleakError, is_tracking, mark, step, trial

__all__ = ["NotReleasedError", "StepleakError", "expect_released", "is_tracking", "mark", "step", "trial"]
