"""Leaks whose holder is easy to mistake. Arguments: a function's name, and `fixed` to apply its remedy."""

import asyncio
import collections
import concurrent.futures
import ctypes
import itertools
import logging
import multiprocessing
import queue
import random
import sys
import threading
import time
import types

import keeping

step = ctypes.PyDLL(None).stepleak_step
is_fixed = "fixed" in sys.argv
STEPS = 60
cache = {}


def item():
    return bytearray(20_000)


def minibatch():
    global batch
    agent = types.SimpleNamespace(memory=types.SimpleNamespace(replay=[]))
    for _ in range(STEPS):
        agent.memory.replay.append((item(), 0.5))
        batch = [data for data, _ in random.choices(agent.memory.replay, k=16)]
        step()


def window_beside_history():
    global window
    window, run = collections.deque(maxlen=1000), types.SimpleNamespace(history=collections.deque())
    for _ in range(STEPS):
        window.append(item())
        run.history.append(window[-1])
        step()


def window_that_gets_most():
    window, saved = collections.deque(maxlen=4), []
    for number in range(400):
        (window if number % 7 else saved).append(bytearray(200_000))
        step()


def private_dict():
    class Trainer:
        def __init__(self):
            self.weights = None
            self._by_name = {"weights": []}

    trainer = Trainer()
    for _ in range(STEPS):
        trainer._by_name["weights"].append(item())
        step()


def loop_variable():
    global pipeline, document
    pipeline = keeping.Pipeline()
    for _ in range(STEPS):
        document = pipeline(item())
        step()
        if is_fixed:
            pipeline = keeping.Pipeline()


def long_run():
    global payloads
    payloads = []
    for _ in range(20_000):
        payloads.append(bytes(5000))
        step()


def lagging_tee():
    train, audit = itertools.tee(item() for _ in itertools.count())
    if is_fixed:
        del audit
    for _ in range(400):
        next(train)
        step()


def endless_cycle():
    def again(loader):
        while True:
            yield from loader

    loader = (item() for _ in range(10_000))
    batches = again(loader) if is_fixed else itertools.cycle(loader)
    for _ in range(STEPS):
        next(batches)
        step()


def live_callback():
    class Inspector:
        def __init__(self):
            self.weights = []

        def on_step(self):
            self.weights.append(item())

    keeping.Trainer().fit(Inspector(), 700, step)
    ctypes.PyDLL(None).stepleak_mark(b"end")


def state_attribute():
    app = keeping.App()
    app.state.audit = []
    app.state.settings = {"hunter2": item()}
    for _ in range(STEPS):
        app.state.audit.append({"swordfish": item()})
        step()


def library_global():
    for _ in range(STEPS):
        keeping.remember(item())
        step()


def one_line_for_two_holders():
    images, masks = [], []
    for _ in range(STEPS):
        for kept in (images, masks):
            kept.append(item())
        step()


def lost_beside_kept():
    kept, process = [], ctypes.PyDLL(None)
    for _ in range(STEPS):
        kept.append((item(), process.malloc(30_000) & 0))
        step()


def unbounded_queue():
    frames = queue.Queue(4 if is_fixed else 0)

    def produce():
        while True:
            frames.put(item())
            time.sleep(0.001)

    threading.Thread(target=produce, daemon=True).start()
    for _ in range(STEPS):
        frames.get()
        time.sleep(0.005)
        step()


def unbounded_async_queue():
    async def produce(frames):
        while True:
            await frames.put(item())
            await frames.put(item())
            await asyncio.sleep(0)

    async def consume():
        frames = asyncio.Queue(4 if is_fixed else 0)
        producer = asyncio.create_task(produce(frames))
        for _ in range(STEPS):
            await frames.get()
            await asyncio.sleep(0)
            step()
        producer.cancel()

    asyncio.run(consume())


def log_handlers():
    log = logging.getLogger("run")
    for _ in range(STEPS):
        handler = logging.FileHandler("/dev/null")
        log.addHandler(handler)
        if is_fixed:
            log.removeHandler(handler)
            handler.close()
        step()


def work(key):
    cache[key] = None if is_fixed else bytearray(200_000)
    time.sleep(0.002)


def short_lived_pools():
    for _ in range(4):
        with multiprocessing.Pool(2) as pool:
            for _ in pool.imap(work, range(60)):
                step()


def many_pools():
    for _ in range(14):
        with multiprocessing.Pool(1) as pool:
            pool.map(work, range(30), 1)


def short_lived_executors():
    for _ in range(4):
        with concurrent.futures.ProcessPoolExecutor(2) as pool:
            for _ in pool.map(work, range(60)):
                step()


def serve(requests, answers):
    for key in iter(requests.get, None):
        answers.put(work(key))


def named_child():
    requests, answers = multiprocessing.Queue(), multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=(requests, answers))
    server.start()
    for key in range(300):
        requests.put(key)
        answers.get()
        step()
    requests.put(None)
    server.join()


def generated_code():
    kept = []
    for number in range(STEPS):
        kept.append(eval(compile("bytearray(20_000)", f"<formula-{number}>", "eval")))
        step()


def native_thread():
    process, thread = ctypes.CDLL(None), ctypes.c_ulong()
    for _ in range(STEPS):
        process.pthread_create(ctypes.byref(thread), None, process.malloc, ctypes.c_void_p(30_000))
        process.pthread_join(thread, None)
        step()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
