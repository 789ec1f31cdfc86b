"""Sees outermost forward calls.

PyTorch's global forward hooks would put every module on a slow path, make torch.compile warn, and change
what Dynamo and export trace. But each call of a module first looks up `_compiled_call_impl`, and calls that
if it is not None, which is a quieter way in. That takes two look-ups, and whatever happens between them, the
second must not give None if the first did not.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

from . import bridge, hooks, models

_ATTRIBUTE = "_compiled_call_impl"


class CallWatcher:
    """While enabled, tells `notify` of each outermost call of a module with weights, once it has returned."""

    def __init__(self, module_class: Any, notify: Callable[[Any], None]) -> None:
        self._module_class = module_class
        self._plain_call = module_class.__call__
        self._notify = notify
        self._compiler = hooks.compiler
        self._is_enabled = False
        self._thread = threading.get_ident
        self._busy_threads: set[int] = set()
        self._observe = hooks.guarded(self._observed_call)
        self._line_of_first_look_up = sys.maxsize
        self._promised: dict[int, Any] = {}  # For each thread that is between the look-ups.
        self._settle = hooks.guarded(lambda: self.enable(self._is_enabled), always=True)

    def enable(self, enabled: bool) -> None:
        self._is_enabled = enabled
        wanted = self if enabled else None
        if self._promised and not enabled:
            return
        # Compiled code has guards on the attribute, and would be compiled again if it changed.
        if vars(self._module_class)[_ATTRIBUTE] is not wanted and not self._compiler.has_run():
            setattr(self._module_class, _ATTRIBUTE, wanted)

    def forget_threads(self) -> None:
        self._busy_threads.clear()

    def __get__(self, module: Any, owner: type | None = None) -> Any:
        if module is None:
            return None
        compiled = module.__dict__.get("_compiled_call_impl")  # Module.compile() sets it.
        if self._compiler.is_tracing() or not (self._is_enabled or self._promised):
            return compiled
        thread = self._thread()
        if thread in self._busy_threads or sys._getframe(1).f_code is not self._plain_call.__code__:
            return compiled
        line = sys._getframe(1).f_lineno
        if line > self._line_of_first_look_up:
            call = self._promised.pop(thread, None) or compiled or module._call_impl
        else:
            self._line_of_first_look_up = line
            self._promised[thread] = None
            call = self._observe(module, compiled) if self._is_enabled else None
            if call is not None:
                self._promised[thread] = call
                return call
            self._promised.pop(thread, None)
        if not self._is_enabled:
            self._settle()
        return call or compiled

    def __set__(self, module: Any, value: object) -> None:
        module.__dict__["_compiled_call_impl"] = value

    def __delete__(self, module: Any) -> None:
        if module.__dict__.pop("_compiled_call_impl", self) is self:
            raise AttributeError(_ATTRIBUTE)

    def _observed_call(self, module: Any, compiled: Callable[..., Any] | None) -> Callable[..., Any] | None:
        if self._is_replay() or not models.has_weights(module):
            return None
        thread = self._thread()

        def leave(returned: bool) -> None:
            self._busy_threads.discard(thread)
            if returned:
                self._notify(module)

        enter = hooks.guarded(lambda: self._busy_threads.add(thread))
        return bridge.surround(enter, compiled or module._call_impl, hooks.guarded(leave))

    def _is_replay(self) -> bool:
        """Whether the call serves export, torch.jit, torch.fx or a checkpoint's backward pass."""
        torch = sys.modules["torch"]
        call = getattr(self._module_class.__call__, "__code__", None)  # torch.fx replaces it while it traces.
        return bool(
            getattr(torch.compiler, "is_compiling", bool)()
            or torch._C._get_tracing_state()
            or (call is not None and "/torch/fx/" in call.co_filename)
            or torch._C._current_graph_task_id() != -1
        )
