"""Fills the free lists or the cache of attribute names, and may keep tuples from the same line."""

import ctypes
import sys

step = ctypes.PyDLL(None).stepleak_step
kept = []


def fill_free_lists(keeps):
    for turn in range(50 + keeps):
        for length in (7, 12):
            # It starts with room for ten, so it dies into a list that it did not come from.
            row = tuple(None for _ in range(length))
            if turn < keeps and length == 12:
                kept.append(row)


def fill_name_cache(_keeps):
    # A name's address picks its entry. Made one at a time, two names could replace each other for ever, and
    # the heap's layout would decide how soon the cache stops filling.
    names = []
    for turn in range(40):
        names.append("_".join(["a_long_optional_attribute" * 3, str(turn)]))
        # The name is looked up in the metaclass too, so it has two entries.
        hasattr(int, names[-1])


for _ in range(30):
    globals()[sys.argv[1]](int(sys.argv[2]))
    step()
