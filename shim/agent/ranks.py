"""Records this process's rank as soon as torch.distributed has one, since the group may not last."""

from __future__ import annotations

from typing import Any

from . import bridge, hooks, startup

# These pretend that one process is many, and no other rank will write a file.
_SIMULATED_BACKENDS = ("fake", "threaded")


def install(c10d: Any) -> None:
    def write_rank() -> None:
        if c10d.is_initialized() and c10d.get_backend() not in _SIMULATED_BACKENDS:
            bridge.write_property("rank", b"%d" % c10d.get_rank())
            bridge.write_property("world_size", b"%d" % c10d.get_world_size())
            bridge.write_property("rank_source", b"torch.distributed")

    c10d._update_default_pg = hooks.after_call(c10d._update_default_pg, write_rank)
    write_rank()
    startup.on_attaching.append(write_rank)
