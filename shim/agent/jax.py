"""Follows JAX: a step is a call of the leading compiled function, and a Flax model starts a trial."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import frameworks, hooks
from .loop import loop

# By GPU: the site that has all its bytes in use, and those.
_charged: dict[int, tuple[int, int]] = {}
os.register_at_fork(after_in_child=_charged.clear)


@hooks.guarded
def _charge_devices() -> None:
    """JAX takes most of a GPU at once, and says only how much is in use. That goes to the step's line."""
    back_end = sys.modules["jax._src.xla_bridge"]._default_backend  # None until the job has started one.
    for device in back_end.local_devices() if back_end is not None and back_end.platform == "gpu" else ():
        index = device.local_hardware_id
        site, size = _charged.get(index, (0, 0))
        frameworks.charge(site, -size, -1)
        _charged[index] = (
            frameworks.site_in_pool("jax", index),
            (device.memory_stats() or {}).get("bytes_in_use", 0),
        )
        frameworks.charge(*_charged[index], 1)


@hooks.guarded
def _notice_call(compiled: Any) -> None:
    loop.notice_compiled_call(vars(compiled).get("__wrapped__"))


def _notice_compiled(compiled: Any, *_arguments: object) -> None:
    # Each operation of jax.numpy is compiled too.
    is_own = str(vars(compiled).get("__module__")).startswith("jax.")
    if not is_own and not frameworks.watch_calls(compiled, _notice_call):
        raise TypeError


def install(pjit: Any) -> None:
    loop.before_step = _charge_devices
    hooks.with_result(pjit, "_cpp_pjit", _notice_compiled)


def hook_linen(linen: Any) -> None:
    hooks.MethodWatcher(linen.Module, "init_with_output", lambda model: loop.notice_model(type(model)))


def hook_nnx(optimizer: Any) -> None:
    """A compiled function rebuilds its modules in each call, so here the optimizer starts a trial."""
    hooks.MethodWatcher(optimizer.Optimizer, "__init__", lambda built: loop.notice_model(type(built)))
