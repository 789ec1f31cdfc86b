"""Follows JAX: a step is a call of the leading compiled function, and a Flax model starts a trial."""

from __future__ import annotations

from typing import Any

from . import bridge, hooks
from .loop import loop


@hooks.guarded
def _notice_call(compiled: Any) -> None:
    loop.notice_compiled_call(vars(compiled).get("__wrapped__"))


def _notice_compiled(compiled: Any, *_arguments: object) -> None:
    # Each operation of jax.numpy is compiled too.
    is_own = str(vars(compiled).get("__module__")).startswith("jax.")
    if not is_own and not bridge.watch_calls(compiled, _notice_call):
        raise TypeError


def install(pjit: Any) -> None:
    hooks.with_result(pjit, "_cpp_pjit", _notice_compiled)


def hook_linen(linen: Any) -> None:
    hooks.MethodWatcher(linen.Module, "init_with_output", lambda model: loop.notice_model(type(model)))


def hook_nnx(optimizer: Any) -> None:
    """A compiled function rebuilds its modules in each call, so here the optimizer starts a trial."""
    hooks.MethodWatcher(optimizer.Optimizer, "__init__", lambda built: loop.notice_model(type(built)))
