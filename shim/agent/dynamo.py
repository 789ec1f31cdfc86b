"""Lets the agent's hooks work beside torch.compile, with no new graph, graph break or recompilation."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import bridge, forwards, hooks, updates


def install(eval_frame: ModuleType) -> None:
    """Have Dynamo skip the frames through which the job enters the agent. They hide the rest themselves."""
    torch = sys.modules["torch"]
    watchers = (hooks.MethodWatcher.__get__, hooks.ConstantWatcher.__get__, forwards.CallWatcher.__get__)
    for entry in (hooks.guarded(id), relay(id), *watchers):
        eval_frame.skip_code(entry.__code__)
    # Before PyTorch 2.3 there is only the second.
    hooks.compiler.is_tracing = (
        getattr(torch.compiler, "is_dynamo_compiling", None) or torch._utils.is_compiling
    )
    hooks.compiler.set_frame_handler = torch._C._dynamo.eval_frame.set_eval_frame
    hooks.compiler.has_run = _has_compiled


def _has_compiled() -> bool:
    return bool(getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0))


def keep_updates_visible(eval_frame: ModuleType, notify: Callable[[Any], None]) -> None:
    """In old releases, torch.compile() strips each optimizer's step of the wrapper that runs the hooks.

    Another takes its place. Their steps break the graph anyway.
    """
    patcher = eval_frame.TorchPatcher
    patch = patcher.patch
    if "hooked" not in patch.__wrapped__.__code__.co_names:
        return
    hook = relay(notify)
    optim = sys.modules["torch"].optim
    classes = [
        one for one in vars(optim).values() if isinstance(one, type) and issubclass(one, optim.Optimizer)
    ]

    def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
        def step(self: object, *arguments: Any, **keywords: Any) -> Any:
            result = function(self, *arguments, **keywords)
            hook(self)
            return result

        eval_frame.skip_code(step.__code__)
        updates.add_update_function(step.__code__)
        sys.modules["functools"].update_wrapper(step, function)
        return step

    def wrap_all() -> None:
        while classes:
            optimizer: Any = classes.pop()
            optimizer.step = wrap(optimizer.step)

    if patch.cache_info().currsize:
        wrap_all()
    else:
        patcher.patch = hooks.after_call(patch, wrap_all)


class _Slot:
    __slots__ = ("value",)  # Dynamo would hold on to the values of a __dict__, and the token could not die.
    value: object


def relay(notify: Callable[[Any], object]) -> Callable[..., None]:
    """A hook that passes its first argument to `notify` even from compiled code.

    Compiled code cannot call out without a graph break, but it does replay stores to attributes. So the hook
    only stores its argument, and the token that this displaces calls `notify` as it dies.
    """
    dynamo, slot, tell = hooks.compiler, _Slot(), hooks.guarded(notify)

    def receive() -> None:
        argument, slot.value = slot.value, token()
        tell(argument)

    def hook(argument: object, *_others: object) -> None:
        if dynamo.is_tracing():
            slot.value = argument
        else:
            tell(argument)

    token = type("Token", (), {"__del__": bridge.as_finalizer(hooks.guarded(receive, always=True))})
    slot.value = token()
    return hook
