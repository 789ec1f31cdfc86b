"""Two leaks whose paths have over 32 steps. One is a list at the end of a long way, and one is a chain."""

import ctypes
import string


def wrap(inner, letters):
    """Puts it in one object for each letter, each with a class and an attribute of that name."""
    for letter in letters:
        outer = CLASSES[letter]()
        setattr(outer, letter, inner)
        inner = outer
    return inner


def innermost(outer, letters):
    for letter in reversed(letters):
        outer = getattr(outer, letter)
    return outer


LETTERS = string.ascii_lowercase[:20]
CLASSES = {letter: type(letter.upper(), (), {}) for letter in LETTERS}

far_list = wrap([], LETTERS)
chain = None
for _ in range(60):
    innermost(far_list, LETTERS).append(bytearray(50_000))
    # A link has 14 steps, and starts with a dict, whose type says nothing.
    chain = {"before": wrap(chain, LETTERS[:6]), "data": bytearray(50_000)}
    ctypes.CDLL(None).stepleak_step()
