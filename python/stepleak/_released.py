"""Checks that the models and tensors made in a block do not outlive it."""

import contextlib
import gc
import json
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _command, _shim
from ._shim import StepleakError

# Libraries make a few small tensors on first use, and keep them for good.
_LIBRARY_CONSTANT_BYTES = 4096
_INSTALLED = {"site-packages", "dist-packages"}

Group = dict[str, Any]


class NotReleasedError(AssertionError):
    """Models or tensors outlived their block. `groups` has them as in `stepleak why --format json`."""

    def __init__(self, message: str, groups: list[Group] | None = None) -> None:
        super().__init__(message)
        self.groups = groups or []


@contextlib.contextmanager
def expect_released(*, collect: bool = True) -> Iterator[None]:
    """Raise NotReleasedError, with the holder's path, if a model or tensor made in the block outlives it.

    The check follows a gc.collect(). With `collect=False`, what only waits for a collection fails too.
    A block that raises is not checked.
    """
    __tracebackhide__ = True  # For pytest.
    if not _shim.is_tracking():
        yield
        return
    start = start_check()
    yield
    finish_check(start, collect=collect)


def start_check() -> str:
    start = f"block-{uuid.uuid4().hex[:12]}"
    _shim.mark(start)
    return start


def finish_check(start: str, *, collect: bool) -> None:
    __tracebackhide__ = True
    if collect:
        gc.collect()
    end = f"{start}-end"
    _shim.mark(end, holders=True)
    answer = _ask_for_survivors(start, end)
    groups = [group for group in answer["groups"] if not _is_library_constant(group)]
    if groups:
        raise NotReleasedError(
            "\n".join(["made in the block and still alive:", *map(_describe, groups)]), groups
        )
    if answer["truncated"]:
        raise StepleakError(
            "the object graph stopped at its size limit: check this block in a smaller process"
        )


def _ask_for_survivors(start: str, end: str) -> dict[str, Any]:
    dump = _shim.dump_directory()
    if dump is None:
        raise StepleakError(
            "stepleak stopped recording during the block: its line on standard error says why"
        )
    moments = ("--since", f"mark:{start}", "--at", f"mark:{end}")
    command = ("why", str(dump), "Module", "Tensor", "--pid", str(os.getpid()), *moments, "--format", "json")
    for answer in json.loads(_command.output_of(*command))["processes"]:
        if end in answer["graph"]:
            return dict(answer)
    raise StepleakError("no object graph was recorded after the block: `stepleak doctor` says why")


def _is_library_constant(group: Group) -> bool:
    if "tensor" not in group or group["bytes"] > _LIBRARY_CONSTANT_BYTES:
        return False
    holder = group["holder"]
    if holder["kind"] != "python" or not holder["path"]:
        return bool(holder["kind"] == "native")
    package = sys.modules.get(holder["path"][0].partition(".")[0])
    return not _INSTALLED.isdisjoint(Path(getattr(package, "__file__", None) or "").parts)


def _describe(group: Group) -> str:
    holder = group["holder"]
    paths = dict.fromkeys(
        " -> ".join(path) for path in (holder["path"], *holder.get("other_paths", ())) if path
    )
    lines = [f"{group['count']} x {group['type']}, keeping {group['bytes']:,.0f} bytes"]
    lines += [f"  held by    {path} ({holder['kind']})" for path in paths] or [
        f"  holder     {holder['kind']}"
    ]
    for frame in group["frames"]:
        if "file" in frame and _INSTALLED.isdisjoint(Path(frame["file"]).parts) and frame.get("user", True):
            lines.append(f"  allocated  {frame['file']}:{frame.get('line')}")
            break
    if group.get("advice"):
        lines.append(f"  next       {group['advice']}")
    return "\n".join(map(_printable, lines))


def _printable(text: str) -> str:
    """Names come from the job, and must not steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
