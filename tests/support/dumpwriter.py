"""Writes made-up dumps, so that the analyzer can be tested without running a job."""

import struct
import zlib
from pathlib import Path

from support import dumpfile


def signed(value):
    return value << 1 if value >= 0 else (-value << 1) - 1


def encode(*fields):
    """Encodes integers as LEB128, and strings and bytes as text."""
    payload = bytearray()
    for field in fields:
        if isinstance(field, int):
            while field >= 0x80:
                payload.append(field & 0x7F | 0x80)
                field >>= 7
            payload.append(field)
        else:
            data = field.encode() if isinstance(field, str) else field
            payload += encode(len(data)) + data
    return bytes(payload)


def framed(name, payload):
    head = struct.pack("<BI", dumpfile.RECORDS.index(name), len(payload))
    return bytes([dumpfile.SYNC]) + head + struct.pack("<I", zlib.crc32(head + payload)) + payload


class ProcessWriter:
    """Builds one process's file.

    writer = ProcessWriter(rank=0, world_size=1)
    site = writer.site("heap", ("append", "log.py", 7), ("train", "train.py", 20))
    for step in range(100):
        writer.snapshot({site: (step * 8192, step)})
    writer.end().save(folder)
    """

    def __init__(
        self,
        pid=100,
        parent_pid=1,
        host="node",
        run="run",
        origin="exec",
        exact=True,
        start_ms=0,
        command=("/usr/bin/python3", "train.py"),
        **properties,
    ):
        self.name = f"{host}-{pid}-{start_ms}.stepleak"
        self.data = bytearray(dumpfile.HEADER)
        self.sequence = self.time_ns = 0
        self._ids, self._numbers = {}, {}
        identity = (pid, parent_pid, 1000 + pid, dumpfile.ORIGINS.index(origin), int(exact))
        clocks = (10**18 + start_ms * 10**6, 10**9 + start_ms * 10**6)
        self.record("process", *identity, *clocks, host, run, command[0], len(command), *command)
        for key, value in properties.items():
            self.record("property", key, str(value))

    def record(self, name, *fields):
        self.data += framed(name, encode(*fields))
        return self

    def define(self, table, *fields):
        """The id of a row of the module, strings, frames, stacks or sites table."""
        ids = self._ids.setdefault(table, {})
        if fields not in ids:
            ids[fields] = len(ids) + 1
            self.record(table, ids[fields], *fields)
        return ids[fields]

    def stack(self, *frames):
        """Frames come innermost first: (function, file, line) for Python, (module, address) for native."""
        stack = 0
        for frame in reversed(frames):
            if len(frame) == 3:
                fields = (1, self.define("strings", frame[0]), self.define("strings", frame[1]), frame[2])
            else:
                fields = (0, self.define("module", frame[0], b"", 0, 0), frame[1], 0)
            stack = self.define("stacks", stack, self.define("frames", *fields))
        return stack

    def site(self, domain, *frames, device=None):
        place = 0 if device is None else device + 1
        return self.define("sites", dumpfile.DOMAINS.index(domain), place, self.stack(*frames))

    def snapshot(self, changed, boundary="update", label="", coverage="all", elapsed_ns=10**7):
        """`changed` maps site ids to their live (bytes, blocks)."""
        self.sequence += 1
        self.time_ns += elapsed_ns
        number = self._numbers[boundary] = self._numbers.get(boundary, 0) + 1
        head = (self.sequence, dumpfile.BOUNDARIES.index(boundary), number, self.time_ns)
        counters = [field for site, live in changed.items() for field in (site, *map(signed, live))]
        return self.record("snapshot", *head, dumpfile.COVERAGES.index(coverage), label, *counters)

    def end(self, status=0):
        return self.snapshot({}, "exit").record("end", status + 1)

    def save(self, folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, self.name).write_bytes(self.data)
        return Path(folder)
