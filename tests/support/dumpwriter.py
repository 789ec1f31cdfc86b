"""Writes made-up dumps, so that the analyzer can be tested without running a job."""

import struct
import zlib
from pathlib import Path

from support import dumpfile

# As include/stepleak/built_in.hpp has them.
POOLS = {
    "heap": ("heap_blocks", "heap memory", "Heap blocks"),
    "mmap": ("mappings", "mapped memory", "Mappings"),
    "python": ("objects", "Python objects", "Python objects"),
    "cpu_tensor": ("arrays", "CPU tensors", "CPU tensors"),
    "cuda_tensor": ("arrays", "CUDA tensors", "CUDA tensors"),
    "cuda": ("buffers", "CUDA memory", "CUDA allocations"),
    "pinned": ("buffers", "pinned memory", "Pinned buffers"),
    "nccl": ("communication", "NCCL memory", "NCCL buffers"),
    "child": ("items", "child processes", "Child processes"),
}
STEP_KINDS = {
    "explicit_step": ("explicit", "declared", 400, "calls of stepleak_step()"),
    "update": ("update", "loop", 300, "optimizer updates"),
    "forward": ("forward", "call", 200, "forward calls"),
    "batch": ("batch", "worker", 100, "batches"),
}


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


def number_of(choice, names):
    return choice if isinstance(choice, int) else names.index(choice)


def place_of(device):
    return 0 if device is None else device + 1


def counters_of(sites):
    return [field for site, live in sites.items() for field in (site, *map(signed, live))]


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
        version=2,
        **properties,
    ):
        self.name = f"{host}-{pid}-{start_ms}.stepleak"
        self.data = bytearray(dumpfile.HEADERS[version])
        self.version, self._pools, self._step_kinds = version, dict(POOLS), dict(STEP_KINDS)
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
        """The id of a row of a table, such as strings or sites."""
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

    def declare_pool(self, name, contents="arrays", memory_words="", block_words=""):
        """Lets sites use it as their domain. `contents` may be a number that has no name yet."""
        self._pools[name] = (contents, memory_words, block_words)
        return self

    def declare_steps(self, name, role="loop", priority=250, words=""):
        """Lets snapshots use it as their boundary."""
        self._step_kinds[name] = (name, role, priority, words)
        return self

    def pool(self, domain, device=None, resource=None):
        """What a peak record names it by."""
        if self.version == 1:
            return number_of(domain, dumpfile.DOMAINS)
        resource = resource or ("host_memory" if device is None else "device_memory")
        contents, *words = self._pools[domain]
        resource_id = self.define("resource", resource, place_of(device))
        return self.define("pool", resource_id, domain, number_of(contents, dumpfile.CONTENTS), *words)

    def site(self, domain, *frames, device=None, resource=None):
        place = [place_of(device)] if self.version == 1 else []
        return self.define("sites", self.pool(domain, device, resource), *place, self.stack(*frames))

    def peak(self, domain, size, sites, device=None):
        """`sites` maps site ids to their live (bytes, blocks) after the last snapshot."""
        return self.record("peak", self.pool(domain, device), self.sequence, size, *counters_of(sites))

    def boundary_fields(self, boundary):
        if self.version == 1:
            return (dumpfile.BOUNDARIES.index(boundary),)
        if boundary not in self._step_kinds:
            return dumpfile.DECLARED_BOUNDARIES.index(boundary), 0
        name, role, *rest = self._step_kinds[boundary]
        kind = self.define("step_kind", name, number_of(role, dumpfile.STEP_ROLES), *rest)
        return dumpfile.DECLARED_BOUNDARIES.index("step"), kind

    def snapshot(self, changed, boundary="update", label="", coverage="all", elapsed_ns=10**7):
        """`changed` maps site ids to their live (bytes, blocks)."""
        self.sequence += 1
        self.time_ns += elapsed_ns
        number = self._numbers[boundary] = self._numbers.get(boundary, 0) + 1
        head = (self.sequence, *self.boundary_fields(boundary), number, self.time_ns)
        return self.record(
            "snapshot", *head, dumpfile.COVERAGES.index(coverage), label, *counters_of(changed)
        )

    def child(self, pid, start_ms, end_ms, wait_status=0, has_file=True, program="python3", **figures):
        """Times count from this process's start. `figures` are the later fields of dumpfile.Child."""
        status = 0 if wait_status is None else wait_status + 1
        head = (pid, start_ms * 10**6, end_ms * 10**6, status, has_file, program)
        return self.record("child", *dumpfile.Child(*head, **figures))

    def end(self, status=0):
        return self.snapshot({}, "exit").record("end", status + 1)

    def save(self, folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, self.name).write_bytes(self.data)
        return Path(folder)
