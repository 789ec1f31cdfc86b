"""Leaks that have a rule. Arguments: a function's name, and the name of a remedy to apply, if any."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import ctypes
import functools
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import weakref

remedy = sys.argv[2] if len(sys.argv) > 2 else None


def steps(count=60):
    step = ctypes.PyDLL(None).stepleak_step
    for number in range(count):
        yield number
        step()


class Session:
    def __init__(self):
        self.state = bytearray(50_000)

    def save(self, *_):
        pass


@functools.lru_cache(maxsize=4 if remedy == "maxsize" else None)
def features(key):
    return bytearray(50_000)


def unbounded_cache():
    for key in steps():
        features(key)
        if remedy == "clear":
            features.cache_clear()


@functools.lru_cache(maxsize=4 if remedy == "maxsize" else 10**9)
def embedding(key):
    return bytearray(50_000)


def vast_cache():
    for key in steps():
        embedding(key)
        if remedy == "clear":
            embedding.cache_clear()


def exit_handlers():
    for _ in steps():
        session = Session()
        atexit.register(os.getpid if remedy == "function" else session.save)
        if remedy == "unregister":
            atexit.unregister(session.save)


class Interruptible(Session):
    def __init__(self):
        super().__init__()
        self.previous = signal.signal(signal.SIGUSR1, self.save)

    def run(self):
        if remedy == "restore":
            signal.signal(signal.SIGUSR1, self.previous)


def signal_handlers():
    for _ in steps():
        Interruptible().run()


def fork_handlers():
    sessions = weakref.WeakSet()
    os.register_at_fork(before=lambda: [session.save() for session in sessions])
    for _ in steps():
        session = Session()
        if remedy == "one":
            sessions.add(session)
        elif remedy == "weak":
            os.register_at_fork(before=weakref.WeakMethod(session.save))
        else:
            os.register_at_fork(before=session.save)


def children():
    for _ in steps(30):
        child = multiprocessing.Process(target=signal.pause, daemon=True)
        child.notes = bytes(10_000)  # Enough growth for an object graph.
        child.start()
        child._popen.finalizer()  # Closes its two pipes, since descriptors may run out first on this machine.
        if remedy == "join":
            child.terminate()
            child.join()


def threads():
    done = threading.Event()
    if remedy == "join":
        done.set()
    for _ in steps():
        thread = threading.Thread(target=done.wait, daemon=True)
        thread.start()
        if remedy == "join":
            thread.join()


def native_threads():
    process, thread = ctypes.CDLL(None), ctypes.c_ulong()
    for _ in steps(400):
        process.pthread_create(ctypes.byref(thread), None, process.getpid, None)
        process.usleep(500)
        if remedy == "join":
            process.pthread_join(thread, None)
        elif remedy == "detach":
            process.pthread_detach(thread)


def validate():
    batch = bytearray(50_000)
    raise ValueError(f"{len(batch)} bad bytes")


def kept_exceptions():
    errors = []
    for _ in steps():
        try:
            validate()
        except ValueError as error:
            if remedy == "traceback":
                error.__traceback__ = None
            errors.append(str(error) if remedy == "text" else error)


def read_shard():
    shard = bytearray(50_000)
    yield from shard


def suspended_generators():
    readers = []
    for _ in steps():
        readers.append(read_shard())
        next(readers[-1])
        if remedy == "close":
            readers[-1].close()


def collect(batch, batches=None if remedy == "none" else []):
    batches = [] if batches is None else batches
    batches.append(batch)


def default_argument():
    for _ in steps():
        collect(bytearray(50_000))


def unread_process_queue():
    results = multiprocessing.Queue(4 if remedy == "read" else 0)
    results.cancel_join_thread()
    for _ in steps():
        results.put(bytearray(50_000))
        if remedy == "read":
            results.get()


def waiting_tasks():
    def work(batch):
        time.sleep(0.01)

    pool = concurrent.futures.ThreadPoolExecutor(1)
    for _ in steps():
        task = pool.submit(work, bytearray(50_000))
        if remedy == "result":
            task.result()
    pool.shutdown(cancel_futures=True)


def finalizers():
    for _ in steps():
        session = Session()
        weakref.finalize(session, os.getpid if remedy == "function" else session.save)


def waiting_coroutines():
    async def handle(reply):
        request = bytearray(50_000)
        with contextlib.suppress(asyncio.TimeoutError):
            await (asyncio.wait_for(reply.wait(), 0.001) if remedy == "timeout" else reply.wait())
        return len(request)

    async def serve():
        reply = asyncio.Event()
        for _ in steps():
            asyncio.create_task(handle(reply))
            await asyncio.sleep(0.003)

    asyncio.run(serve())


def recompilation():
    import jax

    scale = jax.jit(lambda x, rate: x * rate, static_argnames=() if remedy == "array" else "rate")
    for number in steps(50):
        scale(jax.numpy.ones(8), rate=0.99**number)


def retracing():
    import tensorflow as tf

    scale = tf.function(lambda x, rate: tf.tanh(x * rate), autograph=False)
    for number in steps(50):
        scale(tf.ones(8), tf.constant(0.99**number) if remedy == "tensor" else 0.99**number)


def keras_models():
    import keras
    import numpy

    for _ in range(6):
        model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(numpy.ones((32, 8)), numpy.ones(32), batch_size=8, verbose=0)
        del model
        if remedy == "clear":
            keras.backend.clear_session()
        gc.collect()


def cell_outputs():
    from IPython import InteractiveShell

    shell = InteractiveShell.instance(ipython_dir=os.getcwd())
    for _ in steps():
        shell.push({"session": Session()})
        shell.run_cell("session;" if remedy == "semicolon" else "session", store_history=True)


def array_views():
    import numpy

    rows = []
    for _ in steps():
        row = numpy.ones((100, 100))[0]
        rows.append(row.copy() if remedy == "copy" else row)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
