"""Made-up dumps with every kind of record, for the views and as seeds for the fuzzer."""

import struct

from support import scenes
from support.dumpwriter import ProcessWriter, encode, framed, signed
from support.programs import execute

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"  # Debian has it in libdevel-nytprof-perl.
LEAK_PER_STEP = 50_000
WEIGHTS = 8_000_000
HOSTILE = (
    "</script><script>window.hacked=1</script><img src=x onerror=window.hacked=1><!--"
    "\"'`;=1+1\r\n\x1b[31m\u202e/*DATA*/ 12"
)


def graph_stream(site, items, name="history", module_name="__main__"):
    """A module whose variable `name` is a list of `items` tensors, one born in each step."""
    attribute, item = 3 * 8 + 1, 2
    types = (3, *(6, 0, 6, 1, 64), *(1, 0, 4, 1, 64), *(8, 0, 5, items, 64 * items))
    module = (0, 2 | 4, 1, 2, attribute + 1, signed(1), 0)
    listing = (1, 0, *(item + 1, signed(1)) * items, 0)
    kept = [field for step in range(items) for field in (2, 1, site, LEAK_PER_STEP, step + 1, 1, 0)]
    tensors = (1, 3, 6, 0, signed(-1), LEAK_PER_STEP, 0, 2, signed(125), signed(100), 0)
    names = (module_name, "train.py", name, "list", "Tensor", "module")
    return encode(2, *types, items + 2, *module, *listing, *kept, *tensors, len(names), *names)


def add_graph(writer, *pieces, record="graph"):
    for index, piece in enumerate((*pieces, b"")):
        writer.data += framed(record, encode(writer.sequence, index) + piece)


def training(steps=60, leak=LEAK_PER_STEP, name="history", file="train.py", trials=0, **identity):
    """A process that keeps `leak` bytes of tensors in each step, at line 7 of `file`. It has not ended."""
    writer = ProcessWriter(python="3.12.0", directory="/job", **identity)
    loop = [("main", file, 12)]
    layer = [("libtorch.so", 0x1234), ("forward", "/site-packages/torch/linear.py", 40)]
    kept = writer.site("cpu_tensor", *layer, (f"keep_{name}", file, 7), *loop)
    weights = writer.site("cpu_tensor", ("build", file, 3), *loop)
    scratch = writer.site("heap", ("libc.so.6", 0x99), ("load", file, 9), *loop)
    untraced = writer.site("python")
    for step in range(1, steps + 1):
        if trials and (step - 1) % (steps // trials) == 0:
            writer.snapshot({}, "construction").record("trial", writer.sequence, name)
        live = {kept: (leak * step, step if leak else 0), scratch: (4096 * (step % 2), step % 2)}
        writer.snapshot(live | ({weights: (WEIGHTS, 4), untraced: (900_000, 9000)} if step == 1 else {}))
        writer.record("usage", writer.sequence, 0, 0, 20_000_000 + leak * step, 8, 0, 120_000_000)
        if step == steps // 2:
            writer.snapshot({}, "mark", f"half {name}", elapsed_ns=1)
        if leak and step in (steps * 2 // 3, steps):
            add_graph(writer, graph_stream(kept, step, name))
    return writer.peak(
        "cpu_tensor", WEIGHTS + leak * steps, {kept: (leak * steps, steps), weights: (WEIGHTS, 4)}
    )


def known_peak(activations=60_000_000, name="layers", steps=3, **identity):
    """A healthy process whose steps rise by `activations` in a module `name`, from 20 MB of parameters and a
    list `name` of 10 tensors. It has not ended."""
    writer = ProcessWriter(python="3.12.0", directory="/job", **identity)
    call = ("_call_impl", "/site-packages/torch/nn/modules/module.py", 1)
    weights = writer.site("cpu_tensor", ("build", "train.py", 3))
    data = writer.site("cpu_tensor", (f"load_{name}", "train.py", 4))
    forward = writer.site("cpu_tensor", ("forward", "train.py", 8), call, ("main", "train.py", 12))
    lasting = {weights: (20_000_000, 4), data: (10 * LEAK_PER_STEP, 10)}
    rest = sum(size for size, _ in lasting.values())
    for step in range(steps):
        writer.snapshot(lasting | {forward: (0, 0)})
        writer.record("usage", writer.sequence, 0, 0, rest + 5_000_000, 8, 0, 10**9)
        if step == 0:
            writer.peak("cpu_tensor", rest + activations, lasting | {forward: (activations, 6)})
        if step == 1:
            roles = (weights, 20_000_000, 0, 0, 0, 0, 0, data, 0, 0, 0, 0, 0, 10 * LEAK_PER_STEP)
            module = (forward, activations, "Net", f"{name}.*", "Block", 6)
            writer.record("array_census", writer.sequence, forward, 0, 2, *roles, *module)
            heights = [field for sixth in range(1, 7) for field in (forward, rest + activations * sixth // 6)]
            writer.record("step_course", writer.sequence, writer.pool("cpu_tensor"), rest, *heights)
            add_graph(writer, graph_stream(data, 10, name), record="sketch")
    return writer


def out_of_memory():
    """A process that makes a communicator and keeps CUDA tensors in each step, until its GPU is full."""
    writer = ProcessWriter(cuda_backend="hooks")
    tensors = writer.site("cuda_tensor", ("step", "train.py", 5), device=0)
    buffers = writer.site("nccl", ("libnccl.so.2", 0x10), ("connect", "train.py", 6), device=0)
    for step in range(1, 25):
        writer.record("communicator", 0, step, buffers, 2)
        writer.snapshot({tensors: (step << 28, step), buffers: (step << 20, step)})
        gauges = {9: (step + 2) << 28, 10: (step + 2) << 28, 11: 27 << 28, 13: step << 28, 16: step << 28}
        writer.record(
            "usage", writer.sequence, *(n for key, value in gauges.items() for n in (key, 1, value))
        )
    writer.snapshot({}, "out_of_memory")
    return writer.record(
        "out_of_memory", writer.sequence, 1, 1, tensors, 1 << 29, 24 << 28, 0, 0, 1 << 28, 27 << 28, 0
    )


def sized(data):
    return struct.pack("<Q", len(data)) + data


def pack_content(members, symbols=b""):
    """A pack before it is compressed. `members` holds (name, bytes) pairs."""
    body = b"".join(sized(name) + sized(bytes(data)) for name, data in members)
    return b"STEPPACK" + struct.pack("<Q", 1) + sized(symbols) + struct.pack("<Q", len(members)) + body


def compress(content, path, *options):
    """Writes a zstd file with zstd's own program."""
    plain = path.with_suffix(".plain")
    plain.write_bytes(content)
    execute("zstd", "--quiet", "--force", "--rm", *options, plain, "-o", path)
    return path


def with_leaking_workers():
    """A healthy process of 100 steps, and two DataLoader workers that each keep 1 MB in each step."""
    worker = {"boundary": "batch", "parent_pid": 100, "origin": "fork", "role": "worker", "start_ms": 1}
    workers = [scenes.job({9: scenes.leak(10**6)}, pid=pid, **worker).end() for pid in (101, 102)]
    return [scenes.job({7: scenes.flat}).end(), *workers]
