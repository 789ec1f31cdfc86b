"""Has the shim watch CuPy's memory pools, once the job has loaded them."""

from __future__ import annotations

from typing import Any

from . import frameworks


def install(memory: Any) -> None:
    frameworks.watch_cupy_pools(memory.PooledMemory, memory.MemoryPointer)
