"""A WSGI server that calls a model, and keeps a record, in each of many quick requests."""

import threading
import urllib.request
from wsgiref import simple_server

import torch

REQUESTS = 1200
model, audit = torch.nn.Linear(16, 4).eval(), []


def app(_environ, start_response):
    with torch.no_grad():
        model(torch.ones(16))
    audit.append(bytes(30_000))
    start_response("200 OK", [])
    return [b"ok"]


def ask():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(REQUESTS):
        opener.open(f"http://127.0.0.1:{server.server_port}/").close()


server = simple_server.make_server("127.0.0.1", 0, app)
threading.Thread(target=ask).start()
for _ in range(REQUESTS):
    server.handle_request()
