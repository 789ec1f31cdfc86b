"""Takes a snapshot after each batch in a DataLoader worker, however the worker was started."""

from __future__ import annotations

import sys
from types import ModuleType

from . import bridge, hooks, startup, training


def _reach_batch(_fetcher: object) -> None:
    bridge.reach_step("batch")


def _become_worker(_info: object = None) -> None:
    if not hooks.is_running("/worker.py", "_worker_loop"):
        return
    bridge.write_property("role", b"worker")
    training.job.stop()
    fetch = sys.modules["torch.utils.data._utils.fetch"]
    for fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
        if not isinstance(vars(fetcher)["fetch"], hooks.MethodWatcher):
            hooks.after_method(fetcher, "fetch", _reach_batch)


def install(worker: ModuleType) -> None:
    # A worker describes itself before it runs any code of the user's.
    hooks.MethodWatcher(worker.WorkerInfo, "__init__", _become_worker)
    startup.on_attaching.append(_become_worker)
