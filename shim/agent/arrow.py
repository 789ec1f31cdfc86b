"""Has the shim watch Arrow's memory pool, once the job has loaded it."""

from __future__ import annotations

from typing import Any

from . import frameworks

# Before this release, a pool's functions took no alignment.
_OLDEST = 11


def install(lib: Any) -> None:
    if lib.cpp_version_info.major >= _OLDEST:
        frameworks.watch_arrow_pool()
