"""Counts the requests of a web server as steps."""

from __future__ import annotations

import sys

from . import bridge, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# A module, and its class and method that each request passes through once.
SERVERS = {
    "gunicorn.http.wsgi": ("Response", "__init__"),
    "http.server": ("BaseHTTPRequestHandler", "parse_request"),
    "hypercorn.protocol.http_stream": ("HTTPStream", "__init__"),
    "uvicorn.protocols.http.h11_impl": ("H11Protocol", "on_response_complete"),
    "uvicorn.protocols.http.httptools_impl": ("HttpToolsProtocol", "on_response_complete"),
    "waitress.task": ("WSGITask", "execute"),
}


# A server on another thread may only offer metrics. It is the job's loop once so many requests come so fast.
_BUSY_REQUESTS = 10
_BUSY_SECONDS = 10

_times: list[float] = []
_is_the_loop = False


def _main_thread_serves() -> bool:
    frame = sys._current_frames().get(sys.modules["threading"].main_thread().ident)
    packages = {name.partition(".")[0] for name in SERVERS} - {"http"} | {"socketserver"}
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
    owner, method = SERVERS[module.__name__]
    hooks.MethodWatcher(vars(module)[owner], method, _notice_request)
