"""Leaves each closed connection to a timer of the event loop. Argument: what else becomes of it."""

import asyncio
import contextvars
import ctypes
import sys

mode = sys.argv[1]
process = ctypes.PyDLL(None)
registry = {"by": {"host": {"and": {"port": {"and": {"time": []}}}}}}
current = contextvars.ContextVar("current")


class Connection:
    def __init__(self, loop):
        self.loop = loop
        self.contents = bytes(20_000) if mode == "buffers" else [[] for _ in range(200)]
        if mode == "cancelled":
            current.set(self.contents)
        self.set_timer()

    def set_timer(self):
        self.timer = self.loop.call_later(
            0.02 if mode == "again" else 60, self.set_timer if mode == "again" else self.end
        )

    def end(self):
        pass


async def serve():
    for step in range(60):
        connection = Connection(asyncio.get_running_loop())
        # The loop keeps it until the first has fired.
        if mode == "cancelled" and step > 0:
            connection.timer.cancel()
        if mode == "listed":
            registry["by"]["host"]["and"]["port"]["and"]["time"].append(connection)
        await asyncio.sleep(0.01)
        process.stepleak_step()


asyncio.run(serve())
