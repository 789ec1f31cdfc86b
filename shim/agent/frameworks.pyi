"""What the shim gives the agent for frameworks other than PyTorch. frameworks.cpp implements it."""

from collections.abc import Callable
from typing import Any

def watch_calls(function: object, listener: Callable[[Any], object], /) -> int:
    """Give `listener` the function after each outermost call of it, and leave its type and frames as they are.

    That works for the instances of one native type, with one listener. It gives 0 for anything else.
    """

def site_in_pool(pool: str, device: int = -1, /) -> int:
    """The site of this thread's stack, on that device or else in shared memory. It ends with a fork."""

def charge(site: int, size: int, blocks: int, /) -> None: ...
def watch_arrow_pool() -> None: ...
