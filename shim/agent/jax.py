"""Follows JAX: a step is a call of the leading compiled function, and a Flax model starts a trial."""

from __future__ import annotations

from typing import Any

from . import bridge, frameworks, hooks, startup
from .loop import loop


def _source_of(compiled: Any) -> object:
    return vars(compiled).get("__wrapped__")


def _notice_compiled(compiled: Any, *_arguments: object) -> None:
    # Each operation of jax.numpy is compiled too.
    module = str(vars(compiled).get("__module__"))
    if module == "jax._src.pmap" or not module.startswith("jax."):
        loop.watch_calls(compiled, _source_of)


def _find_compiled() -> None:
    for kind in object.__subclasses__():
        for compiled in (
            bridge.instances_of(kind) if kind.__name__ in ("PjitFunction", "PmapFunction") else ()
        ):
            _notice_compiled(compiled)


def install(pjit: Any) -> None:
    startup.on_attaching.append(_find_compiled)
    hooks.with_result(pjit, "_cpp_pjit", _notice_compiled)


def hook_stages(stages: Any) -> None:
    """What is compiled ahead of time has forgotten its function, and goes by the line that calls it."""
    loop.watch_calls(stages.Compiled, lambda _compiled: None)


def hook_pmap(api: Any) -> None:
    """In later releases, pmap is made of jit."""
    if "_cpp_pmap" in vars(api):
        hooks.with_result(api, "_cpp_pmap", _notice_compiled)


def _notice_plugin(_table: object, name: object = None, *_rest: object) -> None:
    if name == "cuda":
        frameworks.watch_xla_plugin()


def hook_plugins(xla_bridge: Any) -> None:
    hooks.with_result(xla_bridge, "register_plugin", _notice_plugin)
    startup.on_attaching.append(lambda: _notice_plugin(None, "cuda" in xla_bridge._backends and "cuda"))


def hook_linen(linen: Any) -> None:
    hooks.MethodWatcher(linen.Module, "init_with_output", lambda model: loop.notice_model(type(model)))


def hook_nnx(optimizer: Any) -> None:
    """A compiled function rebuilds its modules in each call, so here the optimizer starts a trial."""
    hooks.MethodWatcher(optimizer.Optimizer, "__init__", lambda built: loop.notice_model(type(built)))
