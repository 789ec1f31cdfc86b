"""The steps and trials of a job that has no PyTorch optimizer to go by."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from . import bridge, frameworks, hooks, origins, startup
from .trials import Trials
from .turns import Turns

_MAX_WRAPPERS = 8
_CALLERS = 4  # Enough to get past the wrappers of a library.


def _identify(function: Any) -> object:
    """The same for all that one piece of code becomes, such as a closure that each step compiles anew."""
    for _ in range(_MAX_WRAPPERS):
        kind = type(function)
        if kind is functools.partial:
            function = function.func
        elif kind is MethodType:
            function = function.__func__
        elif kind.__dictoffset__ and "__wrapped__" in object.__getattribute__(function, "__dict__"):
            function = object.__getattribute__(function, "__dict__")["__wrapped__"]
        else:
            break
    if type(function) is FunctionType and "-packages/" not in function.__code__.co_filename:
        return function.__code__.co_filename, function.__code__.co_firstlineno
    # A library calls its helper from several lines in one turn, as Optax does for each of Adam's moments.
    return tuple(frame.f_lasti for frame, _ in zip(hooks.job_frames(), range(_CALLERS)))


def _running_files() -> Iterator[str]:
    return (frame.f_code.co_filename for frame in hooks.job_frames())


class Loop:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Begin anew, as a forked child must."""
        self.has_updated = False
        self.batch_file = ""  # That of a framework's own loop, from the start of a batch to its end.
        self._trials = Trials()
        self._optimizers = Turns()
        self._functions = Turns()

    def finish(self) -> None:
        self._trials.finish()

    def is_in_batch(self) -> bool:
        """Whether a loop is under way that counts its own steps. One that runs out of data ends no batch."""
        return bool(self.batch_file) and self.batch_file in _running_files()

    def notice_model(self, kind: type) -> None:
        """A model of this class is about to get its weights."""
        if (origin := origins.find(kind, is_module=True)) is not None:
            self._trials.notice_construction("trainer", kind.__name__, origin)

    def notice_step(self, kind: str, turns: int = 1) -> None:
        self._trials.notice_step(self, is_new=True)
        for _ in range(turns):
            bridge.reach_step(kind)

    def notice_update(self, optimizer: object) -> None:
        self.has_updated = True
        is_successor = self._trials.has_candidates()
        turns = self._optimizers.lead if is_successor else self._optimizers.move
        self.notice_step("update", turns(id(optimizer)))

    def watch_calls(self, compiled: object, source_of: Callable[[Any], object]) -> None:
        """Look for steps in the calls of a compiled function, or of all those of a class."""

        def notice_call(called: object) -> None:
            if not self.is_in_batch():
                self.notice_step("compiled", self._functions.move(_identify(source_of(called))))

        if not frameworks.watch_calls(compiled, hooks.guarded(notice_call)):
            raise TypeError


loop = Loop()
os.register_at_fork(after_in_child=hooks.guarded(loop.restart))
startup.before_exit.append(hooks.guarded(loop.finish))
startup.on_attaching.append(loop.restart)
startup.on_letting_go.append(loop.finish)
