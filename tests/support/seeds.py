"""Cuts real dumps down to a few kilobytes, which the fuzzer runs fast and where its mutations matter."""

import collections
from dataclasses import dataclass
from pathlib import Path

from support.dumpfile import RECORDS, Payload
from support.dumpwriter import ProcessWriter, encode, framed, signed
from support.samples import add_graph

HAS_SITE, HAS_NAME, ROOT, POINTED_AT = 1, 2, 4, 16
ATTRIBUTE = 1
SITES_PER_SEED, BLOCKS_PER_SITE, FRAMES_PER_SITE = 4, 4, 4


@dataclass
class Node:
    type: int
    flags: int
    block: list[int]  # Empty, or its site, size, birth and weight.
    names: list[int]
    edges: list[tuple[int, int]]  # Labels and targets.


class Graph:
    """The last object graph of a process, read as docs/dump-format.md specifies it."""

    def __init__(self, process):
        stream = b""
        for part in process.payloads("graph"):
            self.sequence, index = part.numbers(2)
            stream = (stream if index else b"") + part.data[part.offset :]
        fields = Payload(stream)
        self.flags = fields.number()
        self.types = [fields.numbers(5) for _ in range(fields.number())]
        self.nodes = {number: read_node(fields, number) for number in range(1, fields.number() + 1)}
        self.tensors = dict(read_tensor(fields) for _ in range(fields.number()))
        self.names = [b"", *(fields.raw() for _ in range(fields.number()))]
        self.parents = self.find_parents()

    def find_parents(self):
        parents = {}
        roots = [number for number, node in self.nodes.items() if node.flags & ROOT]
        for tops in (roots, *([number] for number in self.nodes)):
            queue = collections.deque(top for top in tops if top not in parents)
            parents |= dict.fromkeys(queue)
            while queue:
                source = queue.popleft()
                found = {target: source for _, target in self.nodes[source].edges if target not in parents}
                parents |= found
                queue += found
        return parents

    def around(self, sites):
        """Some blocks of each site, with all that is on the way to them."""
        kept = set()
        for site in sites:
            blocks = [number for number, node in self.nodes.items() if node.block[:1] == [site]]
            for number in blocks[:: 1 + len(blocks) // BLOCKS_PER_SITE]:
                while number is not None and number not in kept:
                    kept.add(number)
                    number = self.parents[number]
        return sorted(kept)

    def stream(self, sites):
        """`sites` maps the ids of the sites to keep to their new ones."""
        numbers = {old: new for new, old in enumerate(self.around(sites), 1)}
        names, types = {0: 0}, {}

        def name(old):
            return names.setdefault(old, len(names))

        nodes, tensors = [], []
        for old, new in numbers.items():
            node = self.nodes[old]
            block = [sites.get(node.block[0], 0), *node.block[1:]] if node.block else []
            nodes += [types.setdefault(node.type, len(types)), node.flags, *block, *map(name, node.names)]
            previous = new
            for label, target in (edge for edge in node.edges if edge[1] in numbers):
                renamed = name(label // 8) * 8 + ATTRIBUTE if label % 8 == ATTRIBUTE else label
                nodes += [renamed + 1, signed(numbers[target] - previous)]
                previous = numbers[target]
            nodes.append(0)
            if tensor := self.tensors.get(old):
                tensors.append(encode(new, *tensor[:4], name(tensor[4]), *tensor[5:]))
        rows = (self.types[old] for old in types)
        described = [
            field for kind, *both, live, size in rows for field in (kind, *map(name, both), live, size)
        ]
        head = encode(self.flags, len(types), *described, len(numbers), *nodes, len(tensors))
        return head + b"".join(tensors) + encode(len(names) - 1, *(self.names[old] for old in names if old))


def read_node(fields, target):
    kind, flags = fields.numbers(2)
    block = fields.numbers(4 if flags & HAS_SITE else 0)
    node = Node(kind, flags, block, fields.numbers((flags & (HAS_NAME | ROOT | POINTED_AT)).bit_count()), [])
    while label := fields.number():
        target += fields.signed()
        node.edges.append((label - 1, target))
    return node


def read_tensor(fields):
    node, *tensor = fields.numbers(6)
    for _ in ("shape", "mesh"):
        count = fields.number()
        tensor += [count, *fields.numbers(count)]
    return node, tensor


def short_frame(frame):
    """A library loses its folder, so that no time goes into reading its symbols."""
    file = Path(frame.file).name
    return (frame.function, file, frame.line) if frame.kind == "python" else (file, frame.line)


def growing_sites(process):
    """Those that gain most in the second half of the steps, in the order of their Python frames."""
    steps = process.at("explicit_step") or process.at("update")
    before, after = steps[len(steps) // 2].counters, steps[-1].counters
    largest = sorted(after, key=lambda site: before.get(site, (0,))[0] - after[site][0])[: 8 * SITES_PER_SEED]
    return sorted(
        largest, key=lambda site: [f for f in process.sites[site].frames if f.kind == "python"][::-1]
    )


def excerpts(process):
    """Yields a file and its graph for every few of the sites that grow."""
    graph, growing = Graph(process), growing_sites(process)
    for first in range(0, len(growing), SITES_PER_SEED):
        writer, sites, live = ProcessWriter(**process.properties), {}, {}
        for old in growing[first : first + SITES_PER_SEED]:
            domain, device, frames = process.sites[old]
            frames = (*frames[:1], *frames[1:][1 - FRAMES_PER_SITE :])
            sites[old] = writer.site(domain, *map(short_frame, frames), device=device)
        stream = graph.stream(sites)
        for snapshot in (snapshot for snapshot in process.snapshots if snapshot.boundary != "time"):
            before, live = live, {new: snapshot.counters.get(old, (0, 0)) for old, new in sites.items()}
            writer.sequence = snapshot.sequence - 1
            changed = dict(sorted(live.items() - before.items()))
            writer.snapshot(changed, snapshot.boundary, coverage=snapshot.coverage)
            if snapshot.number in (2, 16):
                halves = (
                    (site, signed(size // 2), signed(blocks // 2)) for site, (size, blocks) in live.items()
                )
                writer.record("spares", snapshot.sequence, *(field for half in halves for field in half))
            if snapshot.sequence == graph.sequence:
                add_graph(writer, stream)
        copied = [(RECORDS[kind], payload) for kind, payload in process.records]
        usage = [record for record in copied if record[0] == "usage"][-8:]
        yield writer.data + b"".join(framed(*record) for record in (*usage, copied[-1])), stream
