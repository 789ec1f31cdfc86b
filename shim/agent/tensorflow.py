"""Follows TensorFlow: a step is a call of the leading tf.function."""

from __future__ import annotations

from typing import Any

from .loop import loop


def install(polymorphic_function: Any) -> None:
    loop.watch_calls(polymorphic_function.Function, lambda called: vars(called).get("_python_function"))
