"""Takes a snapshot after each batch in a DataLoader worker, however the worker was started."""

from __future__ import annotations

import sys
from types import ModuleType

from . import bridge, hooks, training


def _reach_batch(_fetcher: object) -> None:
    bridge.reach_step("batch")


def _become_worker(_info: object) -> None:
    if not any(frame.f_code.co_name == "_worker_loop" for frame in hooks.job_frames()):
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
