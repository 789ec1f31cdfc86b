"""Leaks with no container of the user's own."""

import copyreg
import ctypes
import logging
import pickle  # noqa: F401 - its C module keeps copyreg's table too
from concurrent import futures  # noqa: F401 - a library with a logger of its own

step = ctypes.PyDLL(None).stepleak_step


class Span:
    __slots__ = ("data", "parent")


def wrap(previous, data):
    return lambda: (previous, data)


def smooth(value, seen=[]):  # noqa: B006
    seen.append(value)


def count(value, *, counted={}):  # noqa: B006
    counted[len(counted)] = value


span = handler = pair = record = None
spares = [Span() for _ in range(200)]  # So the links come from no growing site.
for _ in range(200):
    link = spares.pop()
    link.parent, link.data, span = span, bytes(20_000), link
    handler = wrap(handler, bytes(20_000))
    pair = (pair, bytes(20_000))
    record = {"before": record, "data": bytes(20_000)}
    smooth(bytes(20_000))
    count(bytes(20_000))
    copyreg.pickle(type("Record", (), {"data": bytes(20_000)}), id)
    logging.getLogger("train").addFilter(bytes(20_000) + str(len(spares)).encode())
    step()
