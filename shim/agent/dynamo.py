"""Lets the agent's hooks work beside torch.compile, with no new graph, graph break or recompilation."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import bridge, forwards, hooks


def install(eval_frame: ModuleType) -> None:
    """Have Dynamo skip the frames through which the job enters the agent. They hide the rest themselves."""
    torch = sys.modules["torch"]
    watchers = (hooks.MethodWatcher.__get__, hooks.ConstantWatcher.__get__, forwards.CallWatcher.__get__)
    for entry in (hooks.guarded(id), Relay.__call__, *watchers):
        eval_frame.skip_code(entry.__code__)
    hooks.compiler.is_tracing = torch.compiler.is_dynamo_compiling
    hooks.compiler.set_frame_handler = torch._C._dynamo.eval_frame.set_eval_frame
    hooks.compiler.has_run = _has_compiled


def _has_compiled() -> bool:
    return bool(getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0))


class Relay:
    """A hook that passes its first argument to `notify` even from compiled code.

    Compiled code cannot call out without a graph break, but it does replay stores to attributes. So the hook
    only stores its argument, and the token that this displaces calls `notify` as it dies.
    """

    # Dynamo would hold on to the values of a __dict__, and the token could not die.
    __slots__ = ("_compiler", "_notify", "_slot")

    def __init__(self, notify: Callable[[Any], None]) -> None:
        def receive() -> None:
            argument, self._slot = self._slot, token()
            self._notify(argument)

        token = type("Token", (), {"__del__": bridge.as_finalizer(hooks.guarded(receive, always=True))})
        self._slot: object = token()
        self._compiler = hooks.compiler
        self._notify = hooks.guarded(notify)

    def __call__(self, argument: object, *_others: object) -> None:
        if self._compiler.is_tracing():
            self._slot = argument
        else:
            self._notify(argument)
