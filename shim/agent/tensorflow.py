"""Follows TensorFlow: a step is a call of the leading tf.function."""

from __future__ import annotations

import dis
import threading
from collections.abc import Callable
from typing import Any

from . import bridge, hooks
from .loop import loop

_busy_threads: set[int] = set()


def _only_looks() -> bool:
    """Whether the job has written `function.__call__`, and may go on to inspect that."""
    frame = next(hooks.job_frames())
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("LOAD_ATTR", "LOAD_METHOD")


def install(polymorphic_function: Any) -> None:
    call = vars(polymorphic_function.Function)["__call__"]

    def observe(function: object) -> Callable[..., Any] | None:
        thread = threading.get_ident()
        if thread in _busy_threads or loop.is_in_batch() or _only_looks():
            return None

        def leave(returned: bool) -> None:
            _busy_threads.discard(thread)
            if returned:
                loop.notice_compiled_call(vars(function).get("_python_function"))

        enter = hooks.guarded(lambda: _busy_threads.add(thread))
        return bridge.surround(enter, call.__get__(function), hooks.guarded(leave))

    hooks.MethodWatcher(polymorphic_function.Function, "__call__", observe)
