"""Jobs to attach to. usage: job.py JOB. Each takes steps until its input ends, and then prints a result."""

import collections
import ctypes
import http.server
import multiprocessing
import select
import subprocess
import sys
import threading
import time
import tracemalloc

import stepleak

SIZE = 50_000
EARLIER = 2000


def steps(announces=True):
    if announces:
        print("under way", flush=True)
    count = 0
    while not select.select([sys.stdin], [], [], 0.004)[0]:
        yield count
        count += 1
        stepleak.step()


def block():
    return b"x" * SIZE


history = []
table = {}


def healthy():
    for _ in steps():
        [block() for _ in range(3)]


def leaking(announces=True):
    history.extend(block() for _ in range(EARLIER))
    for _ in steps(announces):
        history.append(block())  # leaks


def on_a_thread_without_steps():
    """No step shows the interpreter, and the main thread runs none of its code."""

    def work():
        print("under way", flush=True)
        while not select.select([sys.stdin], [], [], 0.004)[0]:
            history.append(block())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def without_builtins():
    eval("[history.append(block()) for _ in steps()]", {**globals(), "__builtins__": {}})


def small_objects():
    history.extend({"loss": float(number)} for number in range(200_000))
    for step in steps():
        history.extend({"loss": step + number / 100} for number in range(100))


def leaking_while_draining():
    backlog = [block() for _ in range(4 * EARLIER)]
    small = [bytes(600) for _ in range(400_000)]
    for _ in steps():
        del backlog[-2:], small[-100:]
        history.append(block())  # leaks too


def ring():
    history.extend(block() for _ in range(EARLIER))
    for step in steps():
        history[step % EARLIER] = block()


def full_deque():
    window = collections.deque((block() for _ in range(EARLIER)), maxlen=EARLIER)
    for _ in steps():
        window.append(block())


def full_cache():
    table.update((-key, block()) for key in range(1, EARLIER))
    for step in steps():
        del table[next(iter(table))]
        table[step] = block()


def buckets():
    table.update((key, [block()]) for key in range(EARLIER))
    for step in steps():
        table[step % EARLIER].append(block())


def dormant():
    """It piled up before, and does no more."""
    history.extend(block() for _ in range(EARLIER))
    healthy()


def on_a_thread():
    worker = threading.Thread(target=leaking)
    worker.start()
    worker.join()


def with_tracemalloc():
    tracemalloc.start()
    for step in steps():
        if step == 100:
            tracemalloc.stop()
        history.extend(str(number) * 40 for number in range(100))


def late_library():
    """Loads a library that leaks once the attaching has begun."""
    keep = None
    for _ in steps():
        if keep is None and stepleak.is_tracking():
            keep = ctypes.CDLL(sys.argv[2]).keep_block
        if keep is not None:
            keep()


def child():
    while True:
        history.append(block())
        time.sleep(0.004)
        stepleak.step()


def family():
    """Has one child from the start, and starts one of each kind once it is attached to."""
    children = [multiprocessing.get_context("fork").Process(target=child, daemon=True)]
    children[0].start()
    for _ in steps():
        if stepleak.is_tracking() and len(children) == 1:
            children.append(multiprocessing.get_context("fork").Process(target=child, daemon=True))
            children[1].start()
            children.append(subprocess.Popen([sys.executable, __file__, "child"]))
    for process in children:
        process.kill()


def service():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            history.append(block())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    print("under way\n" + str(server.server_port), flush=True)
    while sys.stdin not in select.select([sys.stdin, server], [], [])[0]:
        server.handle_request()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("done")
