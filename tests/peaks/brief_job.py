"""Holds large blocks of two domains for a moment. usage: brief_job.py WAY"""

import mmap
import sys

SIZE = 200_000_000


def mapping():
    block = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
    block[:: mmap.PAGESIZE] = b"x" * len(range(0, SIZE, mmap.PAGESIZE))
    return block


if sys.argv[1] == "together":
    len((b"x" * SIZE, mapping()))
elif sys.argv[1] == "apart":
    len(b"x" * SIZE)
    len(mapping())
elif sys.argv[1] == "untouched":
    len(bytes(4 * SIZE))
