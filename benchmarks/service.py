"""A service for `wrk` to load. usage: service.py fastapi|asgi

It prints its pid and its port on the loopback interface, then the requests so far for each line of input.
"""

import os
import socket
import sys
import threading
from importlib import import_module
from typing import Any


def fastapi() -> object:
    async def score(item: int) -> dict[str, object]:
        return {"item": item, "scores": [item / rank for rank in range(1, 11)]}

    app = import_module("fastapi").FastAPI()
    app.get("/score/{item}")(score)
    return app


def asgi() -> object:
    """No framework and no work, which is a tracker's worst case."""

    async def answer(_scope: object, _receive: object, send: Any) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        await send({"type": "http.response.body", "body": b"ok"})

    return answer


APPS = {"fastapi": fastapi, "asgi": asgi}


def main() -> None:
    uvicorn = import_module("uvicorn")
    server = uvicorn.Server(uvicorn.Config(APPS[sys.argv[1]](), lifespan="off", log_level="error"))

    def follow_input() -> None:
        for _ in sys.stdin:
            print(server.server_state.total_requests, flush=True)
        server.should_exit = True

    threading.Thread(target=follow_input, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(os.getpid(), listener.getsockname()[1], flush=True)
        server.run([listener])


if __name__ == "__main__":
    main()
