"""Follows IPython: names its cells, records their lines, and counts a cell's reruns as steps."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize
from typing import Any

from . import bridge, hooks
from .turns import Turns

_MAX_CELLS = 1024
_LONGEST_LINE = 120
_SHOWN = (tokenize.NAME, tokenize.NUMBER, tokenize.OP)
_LEFT_OUT = (tokenize.COMMENT, tokenize.INDENT, tokenize.NEWLINE, tokenize.NL)
_BLANK = '"..."'

_known: set[int] = set()
_reruns = Turns()


def _without_text(source: str) -> str:
    """The code with no strings or comments, which is where people put their tokens."""
    lines = [""] * (source.count("\n") + 2)
    end = (0, 0)
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            row = token.start[0] - 1
            word = token.string if token.type in _SHOWN else _BLANK
            is_shown = token.string and token.type not in _LEFT_OUT
            if is_shown and not (word == _BLANK and lines[row].endswith(_BLANK)):
                lines[row] += " " + word if lines[row] and token.start != end else word
            end = token.end
    return "\n".join(line[:_LONGEST_LINE] for line in lines).rstrip()


def _notice_cell(file: str, _compiler: object, source: str, number: object = 0) -> None:
    if hash(source) in _known:
        for _ in range(_reruns.move(hash(source))):
            bridge.reach_step("cell")
    elif len(_known) < _MAX_CELLS:
        _known.add(hash(source))
        file = re.sub(r"^<ipython-input-\d+", "<ipython-input-#", file)  # As the shim has it in stacks.
        bridge.write_property(f"cell {file}", hooks.encode(f"In[{number}]\n{_without_text(source)}"))


def install(compiler: Any) -> None:
    hooks.with_result(compiler.CachingCompiler, "cache", _notice_cell)
