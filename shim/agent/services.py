"""Counts the requests of a web server as steps."""

from __future__ import annotations

import sys

from . import bridge, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# For each package, the class and method that every request passes through once.
_METHODS = {
    "gunicorn": {"Response": "__init__"},
    "http": {"BaseHTTPRequestHandler": "parse_request"},
    "hypercorn": {"HTTPStream": "__init__"},
    "uvicorn": {"H11Protocol": "on_response_complete", "HttpToolsProtocol": "on_response_complete"},
    "waitress": {"WSGITask": "execute"},
}

# A server on another thread may only offer metrics. It is the job's loop once so many requests come so fast.
_BUSY_REQUESTS = 10
_BUSY_SECONDS = 10

_times: list[float] = []
_watchers: list[hooks.MethodWatcher] = []


def _main_thread_serves() -> bool:
    frame = sys._current_frames().get(sys.modules["threading"].main_thread().ident)
    packages = _METHODS.keys() - {"http"} | {"socketserver"}
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] not in packages:
        frame = frame.f_back
    return frame is not None


def _notice_request(_handler: object) -> None:
    now = sys.modules["time"].monotonic()
    _times[:] = [*(time for time in _times if now - time < _BUSY_SECONDS), now]
    if not _main_thread_serves() and len(_times) < _BUSY_REQUESTS:
        return
    # From now on a request runs as little of the agent's Python as it can.
    for watcher in _watchers:
        watcher.notify = sys.modules["functools"].partial(bridge.reach_step, "request")
    for _ in _times:
        bridge.reach_step("request")
    _times.clear()


def install(module: ModuleType) -> None:
    methods = _METHODS[module.__name__.partition(".")[0]]
    (owner,) = methods.keys() & vars(module)
    _watchers.append(hooks.MethodWatcher(vars(module)[owner], methods[owner], _notice_request))
