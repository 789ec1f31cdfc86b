"""Follows Ray: names its workers, and charges objects in the store to the lines that still refer to them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from . import bridge, frameworks, hooks, startup

# To ask which references live takes time for each, so that is done once in so many new ones.
_FEWEST_BETWEEN_COUNTS = 4
_COUNTS_PER_DOUBLING = 32


class Store:
    """A reference cannot be referred to weakly, so they go by their ids."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._new: dict[str, int] = {}
        self._waiting: dict[str, int] = {}  # Their sites. They have outlived a count, and have no size yet.
        self._charged: dict[str, tuple[int, int]] = {}
        self._next_count = _FEWEST_BETWEEN_COUNTS

    def notice(self, result: object) -> None:
        reference_type = sys.modules["ray._raylet"].ObjectRef
        for reference in result if type(result) is list else [result]:
            if type(reference) is reference_type:
                self._new[reference.hex()] = frameworks.site_in_shared_memory("ray")
        if len(self._new) >= self._next_count:
            self._count(reference_type)

    def _count(self, reference_type: Any) -> None:
        core = sys.modules["ray._private.worker"].global_worker.core_worker
        live = set(map(os.fsdecode, core.get_all_reference_counts()))
        new, self._new = self._new, {}
        waiting, self._waiting = self._waiting, {key: site for key, site in new.items() if key in live}
        self._next_count = max(_FEWEST_BETWEEN_COUNTS, len(live) // _COUNTS_PER_DOUBLING)
        for key in self._charged.keys() - live:
            site, size = self._charged.pop(key, (0, 0))
            frameworks.charge(site, -size, -1)
        references = [reference_type(bytes.fromhex(key)) for key in waiting if key in live]
        for reference, place in core.get_local_object_locations(references).items() if references else ():
            key = reference.hex()
            if not place["object_size"]:
                self._waiting[key] = waiting[key]
            elif place["node_ids"]:  # A small result is on the heap instead.
                self._charged[key] = waiting[key], place["object_size"]
                frameworks.charge(*self._charged[key], 1)


_store = Store()
_notice = hooks.guarded(_store.notice)
os.register_at_fork(after_in_child=hooks.guarded(_store.restart))
_names: list[str] = []


def _watch_results(owner: type, name: str) -> None:
    method = vars(owner)[name]

    def observe(instance: object) -> Callable[..., Any]:
        return bridge.surround(bool, method.__get__(instance), _notice, True)

    hooks.MethodWatcher(owner, name, observe)


def _notice_function(_info: object, _manager: object, _job: object, descriptor: Any) -> None:
    """A worker for tasks goes by the latest function that it has been given."""
    target = (descriptor.class_name or descriptor.function_name).rpartition("<locals>.")[2]
    name = f"Ray {'actor' if descriptor.class_name else 'task'} {target}"
    if _names != [name]:
        _names[:] = [name]
        bridge.write_property("target", hooks.encode(name.replace(".", "/")))


def _become_worker(_worker: object) -> None:
    bridge.write_property("role", b"managed")


def _catch_up() -> None:
    _store.restart()
    if hooks.is_running("ray/_private/worker.py", "main_loop"):
        _become_worker(None)


def hook_worker(worker: Any) -> None:
    startup.on_attaching.append(_catch_up)
    _watch_results(worker.Worker, "put_object")
    hooks.MethodWatcher(worker.Worker, "main_loop", _become_worker)


def hook_functions(function_manager: Any) -> None:
    hooks.with_result(function_manager.FunctionActorManager, "get_execution_info", _notice_function)


def hook_tasks(remote_function: Any) -> None:
    _watch_results(remote_function.RemoteFunction, "_remote")


def hook_actors(actor: Any) -> None:
    _watch_results(actor.ActorHandle, "_actor_method_call")
