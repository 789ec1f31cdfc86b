"""What the shim gives the agent for frameworks other than PyTorch. frameworks.cpp implements it."""

from collections.abc import Callable
from typing import Any

def watch_calls(function: object, listener: Callable[[Any], object], /) -> int:
    """Give `listener` the function after each outermost call of it, and leave its type and frames as they are.

    That works for a native callable, or for all instances of a Python class, with one listener for each type.
    It gives 0 for anything else.
    """

def site_in_shared_memory(pool: str, /) -> int:
    """The site of this thread's stack, in that built-in pool. It ends with a fork."""

def charge(site: int, size: int, blocks: int, /) -> None: ...
def watch_arrow_pool() -> None: ...
def watch_cupy_pools(memory: type, pointer: type, /) -> None: ...
def watch_xla_plugin() -> None: ...
