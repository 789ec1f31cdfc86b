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


def _notice_request(_handler: object) -> None:
    global _is_the_loop
    requests = 1
    if not _is_the_loop:
        now = sys.modules["time"].monotonic()
        _times[:] = [*(time for time in _times if now - time < _BUSY_SECONDS), now]
        is_main_thread = sys.modules["_thread"].get_native_id() == sys.modules["posix"].getpid()
        _is_the_loop = is_main_thread or len(_times) >= _BUSY_REQUESTS
        requests = len(_times) if _is_the_loop else 0
    for _ in range(requests):
        bridge.reach_step("request")


def install(module: ModuleType) -> None:
    owner, method = SERVERS[module.__name__]
    hooks.MethodWatcher(vars(module)[owner], method, _notice_request)
