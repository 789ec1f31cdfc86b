"""Starts Ray where it can reach nothing. Left alone, its start-up tries outside addresses."""

import contextlib
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def started() -> Iterator[Any]:
    """Runs the program again in a network namespace with loopback alone, and there gives the module."""
    if sys.argv[-1] != "--inside":
        script = 'ip link set lo up && exec "$@"'
        os.execvp(
            "unshare", ["unshare", "-n", "sh", "-c", script, "sh", sys.executable, *sys.argv, "--inside"]
        )
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        os.environ["HOME"] = folder
        ray = importlib.import_module("ray")
        ray.init(
            address="local",
            num_cpus=1,
            include_dashboard=False,
            object_store_memory=300 << 20,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            yield ray
        finally:
            ray.shutdown()
