"""A made-up process with random gauges, sites and surveys for each resource."""

from support.dumpfile import GAUGES
from support.dumpwriter import ProcessWriter, counters_of, place_of

MIB = 1 << 20
HOST_GAUGES = ("heap_slack_bytes", "python_slack_bytes", "shim_bytes", "mapped_file_bytes", "inherited_bytes")
DEVICE_GAUGES = ("torch_allocated_bytes", "torch_reserved_bytes", "pool_cached_bytes", "device_context_bytes")


def series(chance, scale):
    """Flat, rising, falling or random. Nothing ties one to another, so parts may exceed their total."""
    base, slope = chance.randrange(50 * scale, 500 * scale), chance.choice([0, 0, 1, 2, -1]) * scale
    noise = chance.choice([0, 0, scale, 40 * scale])
    return [max(base + step * slope + chance.randint(0, noise), 1) for step in range(41)]


def made_up(chance, **identity):
    """A process, and the series of the root of each of its accounts."""
    writer = ProcessWriter(**identity)
    writer.declare_pool("descriptor", "items").declare_pool("shared_file", "buffers")
    roots = {
        ("host_memory", None): ("anonymous_bytes", MIB),
        ("shared_memory", None): ("shared_memory_used_bytes", MIB),
        ("descriptors", None): ("descriptors", 1),
        ("threads", None): ("threads", 1),
        ("processes", None): ("children", 1),
        ("device_memory", 0): ("device_process_bytes", MIB),
        ("device_memory", 1): ("device_used_bytes", MIB),
    }
    gauges = {(gauge, device): series(chance, scale) for (_, device), (gauge, scale) in roots.items()}
    others = [(gauge, None) for gauge in HOST_GAUGES] + [(g, d) for g in DEVICE_GAUGES for d in (0, 1)]
    gauges |= {key: series(chance, MIB) for key in others if chance.random() < 0.7}
    gauges["resident_bytes", None] = series(chance, MIB)
    gauges |= {("device_tracked_bytes", device): series(chance, MIB) for device in (0, 1)}
    line = ("train", "train.py", 7)
    heap, tensors = writer.site("heap", line), writer.site("cuda_tensor", line, device=0)
    sites = {site: series(chance, MIB) for site in (heap, tensors)}
    sites[writer.site("shared_file", line, resource="shared_memory")] = series(chance, MIB)
    files, open_files = writer.site("descriptor", line, resource="descriptors"), series(chance, 1)
    for step in range(41):
        live = {site: (sizes[step], sizes[step] // MIB) for site, sizes in sites.items()}
        writer.snapshot(live | {files: (0, open_files[step])})
        read = [key for key in gauges if step == 0 or chance.random() < 0.9]
        fields = [n for key in read for n in (GAUGES.index(key[0]), place_of(key[1]), gauges[key][step])]
        writer.record("usage", writer.sequence, *fields)
        if chance.random() < 0.3:
            census = [{site: (chance.randrange(200 * MIB), 1)} for site in (heap, heap, tensors)]
            writer.record("untouched", writer.sequence, *counters_of(census[0]))
            writer.record("pinned", 0, writer.sequence, *counters_of(census[1]))
            writer.record("pinned", 1, writer.sequence, *counters_of(census[2]))
    return writer, {key: gauges[gauge, key[1]] for key, (gauge, _) in roots.items()}
