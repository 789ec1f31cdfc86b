"""Where in the job something is being built."""

from __future__ import annotations

import inspect
import itertools
from types import CodeType

from . import environment, hooks

_MAX_CONSTRUCTORS = 4096
_FRAMES_OF_SLICING = 8

# The constructors of the module classes seen so far.
_module_constructors: set[int] = set()


class Origin:
    """Hashes of the whole call stack, and of the innermost line of the user's code."""

    def __init__(self, stack: int, line: int) -> None:
        self.stack = stack
        self.line = line


def _identify(code: CodeType) -> int:
    return hash((code.co_filename, code.co_firstlineno))


def _constructors(kind: type) -> set[int]:
    found = set()
    for base in kind.__mro__:
        code = getattr(inspect.unwrap(vars(base).get("__init__", id)), "__code__", None)
        if isinstance(code, CodeType):
            found.add(_identify(code))
    return found


def is_slicing() -> bool:
    """Whether the module that is being built borrows another's parts, as a slice or an fx trace does."""
    return any(
        frame.f_code.co_filename.endswith("torch/fx/graph_module.py")
        or (
            frame.f_code.co_name == "__getitem__"
            and frame.f_code.co_filename.endswith("nn/modules/container.py")
        )
        for frame in itertools.islice(hooks.job_frames(), _FRAMES_OF_SLICING)
    )


def find(kind: type, is_module: bool = False) -> Origin | None:
    """The caller of `kind`'s constructor, or None for a module that is built as a part of another."""
    own = _constructors(kind)
    if is_module and len(_module_constructors) < _MAX_CONSTRUCTORS:
        _module_constructors.update(own)
    lines: list[tuple[str, int]] = []
    for frame in hooks.job_frames():
        code = frame.f_code
        if code.co_name == "__init__":
            if _identify(code) in own:
                lines.clear()
                continue
            if is_module and _identify(code) in _module_constructors:
                return None
        lines.append((code.co_filename, frame.f_lineno))
    user_line = next((line for line in lines if not environment.is_library(line[0])), None)
    return Origin(hash(tuple(lines)), hash(user_line))
