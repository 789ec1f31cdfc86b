"""A service and its client. usage: service.py SERVER keep|drop

The server is `wsgiref`, `thread`, or a command line in which PORT stands for the port.
"""

import http.client
import os
import signal
import socket
import subprocess
import sys
import threading
import time

REQUESTS = 300
audit = []


def answer():
    audit.append(bytes(30_000))
    if os.environ["ENTRIES"] == "drop":
        audit.clear()
    return b"ok"


def wsgi(_environ, start_response):
    start_response("200 OK", [("Content-Length", "2")])
    return [answer()]


async def asgi(scope, _receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": answer()})


def serve(port):
    from wsgiref import simple_server

    simple_server.WSGIRequestHandler.log_message = lambda *_: None
    simple_server.make_server("127.0.0.1", port, wsgi).serve_forever()


def ask(connection):
    for _ in range(600):
        try:
            connection.request("GET", "/")
            assert connection.getresponse().read() == b"ok"
            return
        except ConnectionRefusedError:
            connection.close()
            time.sleep(0.1)
    raise TimeoutError


def drive(kind, entries):
    os.environ["ENTRIES"] = entries
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = None
    if kind == "thread":
        threading.Thread(target=serve, args=[port], daemon=True).start()
    else:
        words = f"-m {kind}" if "PORT" in kind else "-c import\tservice;service.serve(PORT)"
        command = [sys.executable, *words.replace("PORT", str(port)).split(" ")]
        server = subprocess.Popen(command, cwd=os.path.dirname(__file__))
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    for _ in range(int(os.environ.get("REQUESTS", REQUESTS))):
        ask(connection)
        if "hypercorn" not in kind:  # It would keep each until its timeout.
            connection.close()
        time.sleep(0.002)
    connection.close()
    if server:
        server.send_signal(signal.SIGTERM)
        server.wait()


if __name__ == "__main__":
    drive(*sys.argv[1:])
