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
_is_the_loop = False


def _main_thread_serves() -> bool:
    frame = sys._current_frames().get(sys.modules["threading"].main_thread().ident)
    packages = _METHODS.keys() - {"http"} | {"socketserver"}
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] not in packages:
        frame = frame.f_back
    return frame is not None


def _notice_request(_handler: object) -> None:
    global _is_the_loop
    requests = 1
    if not _is_the_loop:
        now = sys.modules["time"].monotonic()
        _times[:] = [*(time for time in _times if now - time < _BUSY_SECONDS), now]
        _is_the_loop = _main_thread_serves() or len(_times) >= _BUSY_REQUESTS
        requests = len(_times) if _is_the_loop else 0
    for _ in range(requests):
        bridge.reach_step("request")


def install(module: ModuleType) -> None:
    methods = _METHODS[module.__name__.partition(".")[0]]
    (owner,) = methods.keys() & vars(module)
    hooks.MethodWatcher(vars(module)[owner], methods[owner], _notice_request)
