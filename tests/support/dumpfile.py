"""Reads a dump as docs/dump-format.md specifies it, sharing no code with the shim or the analyzer.

Unlike the analyzer it is strict: a bad checksum or a use before a definition raises an error.
"""

import functools
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

HEADERS = {version: b"STEPLEAK" + struct.pack("<I", version) for version in (1, 2)}
HEADER = HEADERS[1]
SYNC = 0xA7
RECORDS = (
    *(None, "process", "property", "module", "strings", "frames", "stacks", "sites", "snapshot", "trial"),
    *("usage", "problem", "end", "peak", "graph", "out_of_memory", "communicator", "spares"),
    *("resource", "pool", "step_kind", "fingerprints", "domain_peak", "pinned", "untouched", "copied"),
    *("child", "lost_reference", "array_census", "step_course", "sketch", "tensor_peak", "host_peak"),
    "functions",
)
# Format 1 declares nothing, and numbers its domains and boundaries like this.
DOMAINS = ("heap", "mmap", "python", "cpu_tensor", "cuda_tensor", "cuda", "pinned", "nccl")
BOUNDARIES = (
    *("time", "explicit_step", "update", "forward", "batch", "construction", "explicit_trial", "mark"),
    *("request", "out_of_memory", "exit"),
)
DECLARED_BOUNDARIES = ("time", "step", *BOUNDARIES[BOUNDARIES.index("construction") :])  # From format 2 on.
CONTENTS = ("buffers", "heap_blocks", "mappings", "objects", "arrays", "communication", "items")
STEP_ROLES = ("loop", "declared", "call", "worker", "phase")
FRAME_KINDS = ("native", "python", "waited_for_by", "started_by", "omitted")
COVERAGES = ("none", "selective", "all", "asleep")
ORIGINS = ("exec", "fork")
SEVERITIES = ("note", "blind", "stopped")
GAUGES = (
    *("resident_bytes", "private_bytes", "shared_bytes", "heap_slack_bytes", "python_slack_bytes", "threads"),
    *("descriptors", "shim_bytes", "memory_limit_bytes", "device_process_bytes", "device_used_bytes"),
    *("device_total_bytes", "torch_allocated_bytes", "torch_reserved_bytes", "torch_fragmented_bytes"),
    *("pool_cached_bytes", "device_tracked_bytes", "device_context_bytes", "device_peak_bytes"),
    *("driver_calls", "driver_acquired_bytes", "anonymous_bytes", "mapped_file_bytes", "inherited_bytes"),
    *(
        "descriptor_limit",
        "process_limit",
        "shared_memory_used_bytes",
        "shared_memory_total_bytes",
        "children",
    ),
    *("unrecorded_bytes", "thread_limit", "most_resident_bytes", "earlier_freed_bytes"),
)


class Frame(NamedTuple):
    kind: str
    function: str = ""
    file: str = ""  # A native frame's module.
    line: int = 0  # A native frame's address.


class Resource(NamedTuple):
    name: str
    device: int | None


class Pool(NamedTuple):
    resource: Resource
    name: str
    contents: str
    memory_words: str
    block_words: str


class StepKind(NamedTuple):
    name: str
    role: str
    priority: int
    words: str


class Site(NamedTuple):
    domain: str
    device: int | None
    frames: tuple[Frame, ...]  # Innermost first. The untraced site has none.


class Live(NamedTuple):
    bytes: int
    blocks: int


class Child(NamedTuple):
    pid: int
    start_ns: int
    seen_ns: int
    wait_status: int | None
    has_file: bool
    program: str
    was_killed_by_parent: bool = False
    processor_ms: int = 0
    touched_bytes: int = 0
    readings: int = 0
    readings_at_steps: int = 0
    processor_ms_at_last_step: int = 0


@dataclass
class Snapshot:
    sequence: int
    boundary: str  # For a step, the name of its kind; but "explicit_step" for the kind "explicit".
    number: int
    time_ns: int
    coverage: str
    label: str
    counters: dict[int, tuple[int, int]]  # By site id: all sites, not only those that changed.
    sites: dict[int, Site]

    @functools.cached_property
    def live(self):
        return by_site(self.counters, self.sites)

    def total(self, domain=None, where=lambda site: True):
        sites = ((self.sites[site], live) for site, live in self.counters.items() if any(live))
        chosen = [Live(*live) for site, live in sites if domain in (None, site.domain) and where(site)]
        return Live(sum(live.bytes for live in chosen), sum(live.blocks for live in chosen))


class Payload:
    def __init__(self, data):
        self.data = data
        self.offset = 0

    def __bool__(self):
        return self.offset < len(self.data)

    def number(self):
        value = shift = 0
        while True:
            byte = self.data[self.offset]
            self.offset += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def numbers(self, count):
        return [self.number() for _ in range(count)]

    def signed(self):
        value = self.number()
        return (value >> 1) ^ -(value & 1)

    def device(self):
        value = self.number()
        return value - 1 if value else None

    def raw(self):
        size = self.number()
        self.offset += size
        return self.data[self.offset - size : self.offset]

    def text(self):
        return self.raw().decode(errors="replace")


def split_records(data):
    """Yields each whole record's type and payload. A file may end inside a record."""
    if not any(header.startswith(data[: len(header)]) for header in HEADERS.values()):
        raise ValueError("not a dump file of a known version")
    offset = len(HEADER)
    while offset + 10 <= len(data):
        sync, kind, size, checksum = struct.unpack_from("<BBII", data, offset)
        payload = data[offset + 10 : offset + 10 + size]
        if len(payload) < size:
            return
        if sync != SYNC or zlib.crc32(data[offset + 1 : offset + 6] + payload) != checksum:
            raise ValueError(f"damaged record at byte {offset}")
        yield kind, payload
        offset += 10 + size


class Process:
    """One file of a dump."""

    def __init__(self, path):
        self.path = Path(path)
        self.properties, self.library_paths, self.modules = {}, [], {}
        self.strings, self.frames, self.stacks, self.sites = {0: ""}, {}, {0: ()}, {}
        self.snapshots, self.trials, self.problems = [], [], []
        self.resources, self.pools, self.step_kinds = {}, {}, {}
        self.usage = {}
        self.children = {}  # By pid and start.
        self.peaks = {}  # By domain and device. Format 1 adds the devices up, and has None for all.
        self.ended, self.exit_status, self.monotonic_ns = False, None, 0
        data = self.path.read_bytes()
        self.version = 1 if data.startswith(HEADERS[1]) else 2
        self.records = list(split_records(data))
        self._live = {}
        for kind, payload in self.records:
            if kind < len(RECORDS) and (read := getattr(self, f"_read_{RECORDS[kind]}", None)):
                read(Payload(payload))

    def at(self, boundary):
        return [snapshot for snapshot in self.snapshots if snapshot.boundary == boundary]

    def mark(self, label):
        return next(snapshot for snapshot in self.at("mark") if snapshot.label == label)

    def payloads(self, name):
        return [Payload(payload) for kind, payload in self.records if kind == RECORDS.index(name)]

    def _read_process(self, fields):
        self.pid, self.parent_pid, self.start_ticks = fields.numbers(3)
        self.origin, self.exact = ORIGINS[fields.number()], bool(fields.number())
        self.wall_ns, self.monotonic_ns = fields.numbers(2)
        self.host, self.run, self.executable = fields.text(), fields.text(), fields.text()
        self.arguments = [fields.text() for _ in range(fields.number())]

    def _read_property(self, fields):
        key, value = fields.text(), fields.text()
        if key == "library_path":
            self.library_paths.append(value)
        else:
            self.properties[key] = value

    def _read_module(self, fields):
        module = fields.number()
        self.modules[module] = fields.text()

    def _read_strings(self, fields):
        while fields:
            string = fields.number()
            self.strings[string] = fields.text()

    def _read_frames(self, fields):
        while fields:
            frame, kind, a, b, c = fields.numbers(5)
            if FRAME_KINDS[kind] == "native":
                self.frames[frame] = Frame("native", "", self.modules[a] if a else "", b)
            else:
                self.frames[frame] = Frame(FRAME_KINDS[kind], self.strings[a], self.strings[b], c)

    def _read_stacks(self, fields):
        while fields:
            stack, outer, frame = fields.numbers(3)
            self.stacks[stack] = (self.frames[frame], *self.stacks[outer])

    def _read_resource(self, fields):
        resource = new_id(fields, self.resources)
        self.resources[resource] = Resource(fields.text(), fields.device())

    def _read_pool(self, fields):
        pool = new_id(fields, self.pools)
        resource, name, contents = self.resources[fields.number()], fields.text(), CONTENTS[fields.number()]
        self.pools[pool] = Pool(resource, name, contents, fields.text(), fields.text())

    def _read_step_kind(self, fields):
        kind = new_id(fields, self.step_kinds)
        name, role = fields.text(), STEP_ROLES[fields.number()]
        self.step_kinds[kind] = StepKind(name, role, fields.number(), fields.text())

    def _take_domain_and_device(self, fields):
        pool = self.pools[fields.number()]
        return pool.name, pool.resource.device

    def _take_boundary(self, fields):
        if self.version == 1:
            return BOUNDARIES[fields.number()]
        boundary, kind = DECLARED_BOUNDARIES[fields.number()], fields.number()
        if boundary != "step" and kind == 0:
            return boundary
        if boundary != "step":
            raise ValueError(f"a snapshot at {boundary} has a step kind")
        name = self.step_kinds[kind].name
        return "explicit_step" if name == "explicit" else name

    def _read_sites(self, fields):
        while fields:
            site = fields.number()
            if self.version == 1:
                place = DOMAINS[fields.number()], fields.device()
            else:
                place = self._take_domain_and_device(fields)
            self.sites[site] = Site(*place, self.stacks[fields.number()])

    def _read_snapshot(self, fields):
        sequence, boundary = fields.number(), self._take_boundary(fields)
        number, time_ns, coverage = fields.numbers(3)
        label = fields.text()
        self._live = self._live | read_counters(fields, self.sites)
        head = sequence, boundary, number, time_ns, COVERAGES[coverage], label
        self.snapshots.append(Snapshot(*head, self._live, self.sites))

    def _read_trial(self, fields):
        self.trials.append((fields.number(), fields.text()))

    def _read_usage(self, fields):
        gauges = self.usage.setdefault(fields.number(), {})
        while fields:
            key = GAUGES[fields.number()], fields.device()
            gauges[key] = fields.number()

    def _read_problem(self, fields):
        self.problems.append((SEVERITIES[fields.number()], fields.text()))

    def _read_child(self, fields):
        pid, start_ns, seen_ns, status, has_file = fields.numbers(5)
        values = [pid, start_ns, seen_ns, status - 1 if status else None, bool(has_file), fields.text()]
        while fields:
            values.append(fields.number())
        self.children[pid, start_ns] = Child(*values)

    def _read_end(self, fields):
        status = fields.number()
        self.ended, self.exit_status = True, status - 1 if status else None

    def _read_peak(self, fields):
        place = (
            (DOMAINS[fields.number()], None) if self.version == 1 else self._take_domain_and_device(fields)
        )
        _, size = fields.numbers(2)
        self.peaks[place] = size, by_site(read_counters(fields, self.sites), self.sites)


def new_id(fields, declared):
    number = fields.number()
    if number == 0 or number in declared:
        raise ValueError(f"the id {number} is not free")
    return number


def by_site(counters, sites):
    """Two ids may name equal stacks, so their counters add up."""
    live = {}
    for site, (size, blocks) in counters.items():
        if size or blocks:
            before = live.get(sites[site], Live(0, 0))
            live[sites[site]] = Live(before.bytes + size, before.blocks + blocks)
    return live


def read_counters(fields, sites):
    counters = {}
    while fields:
        site = fields.number()
        if site not in sites:
            raise KeyError(site)
        counters[site] = fields.signed(), fields.signed()
    return counters


def read_dump(folder):
    """The job's own files, without those of `stepleak run`, or of a process killed before its first write."""
    files = map(Process, Path(folder).glob("*.stepleak"))
    own = (process for process in files if process.records and process.properties.get("role") != "run")
    return sorted(own, key=lambda process: process.monotonic_ns)
