"""What the shim gives the agent. agent.cpp implements it."""

from collections.abc import Callable
from types import CodeType
from typing import Any

CONSTRUCTION: int
EXIT: int

def compile_module(name: str, /) -> CodeType: ...
def reach_boundary(boundary: int, label: bytes = b"", /) -> int:
    """Take a snapshot, and give its sequence number or 0."""

def reach_step(kind: str, ignored: object = None, /) -> None:
    """Take the snapshot of a step. `kind` is the name of a declared kind, such as one in built_in.hpp."""

def reach_task() -> None:
    """Say that a pool's worker is about to fetch a task."""

def listen_for_rests(listener: Callable[[], object], /) -> None:
    """Have `listener` called on the main thread whenever updates have paused for several steps' time."""

def describe_models_with(listener: Callable[[], object], call: CodeType, /) -> None:
    """After a new peak, `listener` is asked what roles.py gives. `call` is the code of `Module.__call__`."""

def is_recording() -> object: ...
def instances_of(kind: type, /) -> list[Any]:
    """Those that the cycle collector knows, of subclasses too."""

def confirm_trial(sequence: int, what: bytes, /) -> None: ...
def add_graph_to_next_boundary() -> None: ...
def write_property(key: str, value: bytes, /) -> None: ...
def write_problem(cause_and_remedy: bytes, is_blind: bool = False, /) -> None:
    """With `is_blind`, the run cannot be clean."""

def as_finalizer(function: Callable[..., object], /) -> Callable[..., None]:
    """Wrap `function` for a caller that ignores exceptions. They are raised at the job's next instruction."""

def surround(
    before: Callable[[], object],
    function: Callable[..., Any],
    after: Callable[[Any], object],
    wants_result: bool = False,
    /,
) -> Callable[..., Any]:
    """Wrap `function` without a Python frame, which would show in tracebacks and misplace warnings.

    `after` always runs, and is told whether `function` returned. With `wants_result` it gets that, or None.
    """
