"""Follows a child of multiprocessing: what it runs, each task if it serves a pool, and its end."""

from __future__ import annotations

from . import bridge, hooks, startup

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# The loops of pools' workers, whose first argument is their queue of tasks.
_POOL_LOOPS = (
    "multiprocessing.pool.worker",
    "concurrent.futures.process._process_worker",
    "loky.process_executor._process_worker",
)


def _name_of(target: Any, process: object) -> str:
    """Its function, or else its class. Looking at any other kind of target could run the job's code."""
    if type(target).__name__ == "partial":
        target = target.func
    if type(target).__name__ not in ("function", "method"):
        target = type(process if target is None else target)
    return f"{target.__module__}.{target.__qualname__}"


@hooks.guarded
def _describe(process: object) -> None:
    fields = vars(process)
    name = _name_of(fields.get("_target"), process)
    bridge.write_property("target", hooks.encode(name))
    if name.endswith(_POOL_LOOPS):
        tasks = fields["_args"][0]
        if "get" not in vars(tasks):
            tasks.get = bridge.surround(bridge.reach_task, tasks.get, bool)


def install(module: ModuleType) -> None:
    bootstrap = vars(module.BaseProcess)["_bootstrap"]

    def start(process: object) -> Any:
        _describe(process)
        # It may leave by os._exit, which runs no atexit handler.
        return hooks.after_call(bootstrap.__get__(process), startup.reach_exit)

    hooks.MethodWatcher(module.BaseProcess, "_bootstrap", start)
    startup.on_attaching.append(lambda: module.parent_process() and _describe(module.current_process()))
