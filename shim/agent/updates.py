"""Turns the calls of optimizers into steps: one for each turn of the job's loop."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from . import bridge, hooks
from .turns import Turns


class Optimizer:
    """One live optimizer, or one DeepSpeed engine."""

    def __init__(self, reference: weakref.ref[Any], born: int) -> None:
        self.reference = reference
        self.born = born  # The number of steps before it.
        self.has_stepped = False


class Updates:
    def __init__(self, notify_alive: Callable[[bool], None]) -> None:
        """`notify_alive` is told whether any optimizer is alive, whenever that may have changed."""
        self._alive: dict[int, Optimizer] = {}
        self._turns = Turns()
        self._notify_alive = notify_alive

    def track(self, optimizer: object, steps: int) -> Optimizer:
        key = id(optimizer)
        if key not in self._alive:
            forget = bridge.as_finalizer(hooks.guarded(lambda _: self._forget(key)))
            self._alive[key] = Optimizer(weakref.ref(optimizer, forget), steps)
            self._notify_alive(True)
        return self._alive[key]

    def has_optimizer(self) -> bool:
        return bool(self._alive)

    def alive(self) -> list[object]:
        optimizers = [tracked.reference() for tracked in self._alive.copy().values()]
        return [optimizer for optimizer in optimizers if optimizer is not None]

    def count(self, optimizer: Optimizer, steps: int) -> int:
        """The number of steps that this update completes."""
        is_successor = not optimizer.has_stepped and optimizer.born == steps
        optimizer.has_stepped = True
        return self._turns.lead(optimizer) if is_successor else self._turns.move(optimizer)

    def _forget(self, key: int) -> None:
        if self._alive.pop(key, None) is self._turns.leader:
            self._turns = Turns()
        self._notify_alive(bool(self._alive))


# The functions that make one update. Dynamo may run a copy of the code, so they go by name and file.
_update_functions: set[tuple[str, str]] = set()


def add_update_function(code: CodeType) -> None:
    _update_functions.add((code.co_name, code.co_filename))


def depth() -> int:
    """How many updates this thread is in. Wrappers and subclasses nest them."""
    count = 0
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        count += (frame.f_code.co_name, frame.f_code.co_filename) in _update_functions
        frame = frame.f_back
    return count
