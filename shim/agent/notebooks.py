"""Follows IPython: names its cells, records their lines, and counts a cell's reruns as steps."""

from __future__ import annotations

import collections
import io
import keyword
import re
import sys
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


def _tokens(source: str) -> list[tokenize.TokenInfo]:
    try:
        return [*tokenize.generate_tokens(io.StringIO(source).readline)]
    except (tokenize.TokenError, SyntaxError):
        return []


def _rows_with_strange_words(tokens: list[tokenize.TokenInfo]) -> set[int]:
    """A word that nothing defines may be a key that was pasted without quotes, and so may a long number."""
    known = {*vars(sys.modules["__main__"]), *vars(sys.modules["builtins"]), *keyword.kwlist}
    counts = collections.Counter(token.string for token in tokens)
    rows = set()
    for before, token, after in zip([tokens[-1], *tokens], tokens, tokens[1:]) if tokens else ():
        is_known = token.string in known or counts[token.string] > 1
        is_defined = (
            before.string in (".", "as", "class", "def", "for", "from", "import") or after.string == "="
        )
        is_long = re.search(r"\d{7}|^(?=.*\d).{20}", token.string) and not token.string.endswith("000")
        is_strange = token.type == tokenize.NAME and not is_known and not is_defined
        if is_strange or (is_long and token.type in _SHOWN):
            rows.add(token.start[0])
    return rows


def _without_text(source: str) -> str:
    """The code with no strings or comments, which is where people put their tokens."""
    tokens = _tokens(source)
    hidden = _rows_with_strange_words(tokens)
    lines = [""] * (source.count("\n") + 2)
    end = (0, 0)
    for token in tokens:
        row = token.start[0] - 1
        word = token.string if token.type in _SHOWN else _BLANK
        is_shown = token.string and token.type not in _LEFT_OUT and row + 1 not in hidden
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
