"""Counts the requests of a web server as steps."""

from __future__ import annotations

from . import bridge, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# A module, and its class and method that each request passes through once.
SERVERS = {
    "aiohttp.web_protocol": ("RequestHandler", "finish_response"),
    "daphne.server": ("Server", "create_application"),
    "gunicorn.http.wsgi": ("Response", "__init__"),
    "http.server": ("BaseHTTPRequestHandler", "parse_request"),
    "hypercorn.protocol.http_stream": ("HTTPStream", "__init__"),
    "uvicorn.protocols.http.h11_impl": ("H11Protocol", "on_response_complete"),
    "uvicorn.protocols.http.httptools_impl": ("HttpToolsProtocol", "on_response_complete"),
    "waitress.task": ("WSGITask", "execute"),
}


def install(module: ModuleType) -> None:
    owner, method = SERVERS[module.__name__]
    hooks.MethodWatcher(vars(module)[owner], method, lambda _handler: bridge.reach_step("request"))
