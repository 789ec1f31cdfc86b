"""The fake GPU, and what the same programs must leave live on it and on a real one."""

import sys

from support import dumpfile
from support.programs import ROOT, cuda_include_flags

MIB = 1 << 20
GPU_DOMAINS = ("cuda", "cuda_tensor", "pinned", "nccl", "cuda_graph", "cuda_driver")
PINNED_RECORD = 23

# For each mark of every_kind.cpp: MiB on device 0, and pinned.
EVERY_KIND = {
    "device": (3, 0),
    "pitched": (4, 0),
    "managed": (6, 0),
    "linear freed": (0, 0),
    "pinned": (0, 12),
    "wrong free refused": (0, 12),
    "registered": (0, 28),
    "unregistered": (0, 12),
    "host freed": (0, 0),
    "stream-ordered": (7, 0),
    "pools freed": (0, 0),
    "reserved": (0, 0),
    "mapped and released": (6, 0),
    "one mapping left": (6, 0),
    "retained and unmapped": (4, 0),
    "virtual freed": (0, 0),
    "arrays": (8, 0),
    "arrays freed": (0, 0),
    "captured": (0, 0),
    "launched": (1, 0),
    "nodes launched": (2, 0),
    "graphs freed": (0, 0),
    "two contexts": (7, 1),
    "context destroyed": (3, 0),
    "primary context reset": (2, 0),
}


def device_and_pinned(process):
    """The same figures, as a dump has them."""
    return {
        mark.label: (
            mark.total("cuda", lambda site: site.device == 0).bytes / MIB,
            mark.total("pinned").bytes / MIB,
        )
        for mark in process.at("mark")
    }


def gauge(process, snapshot, name, device=0):
    return process.usage[snapshot.sequence][name, device]


def driver_traffic(process):
    """The calls and the bytes that the back end has seen by the end."""
    last = process.snapshots[-1]
    return gauge(process, last, "driver_calls", None), gauge(process, last, "driver_acquired_bytes", None)


def pinned_space(process, device=0):
    """The free space that each site pins, for each census by its snapshot's sequence number."""
    censuses = {}
    for kind, payload in process.records:
        fields = dumpfile.Payload(payload)
        if kind == PINNED_RECORD and fields.device() == device:
            sequence = fields.number()
            censuses[sequence] = dumpfile.by_site(
                dumpfile.read_counters(fields, process.sites), process.sites
            )
    return censuses


class FakeGpu:
    """Stand-ins for the driver, NVML, CUPTI, NCCL and PyTorch's allocators, under their real names."""

    def __init__(self, compiled):
        self.include_flags = cuda_include_flags()
        self.libraries = []

        def build(source, name, *flags):
            linking = (f"-Wl,-soname,{name}", "-Wl,-Bsymbolic-functions")
            library = compiled.library(f"cuda/{source}.cpp", *self.include_flags, *linking, *flags, name=name)
            self.libraries.append(library)
            return library

        self.driver = build("fake_driver", "libcuda.so.1")
        build("fake_nvml", "libnvidia-ml.so.1", self.driver)
        self.cupti = build("fake_cupti", "libcupti.so.13", self.driver)
        build("fake_nccl", "libnccl.so.2", self.driver)
        cache = build("fake_c10_cuda", "libc10_cuda.so", build("fake_c10", "libc10.so"), self.driver)
        build("fake_torch_cuda", "libtorch_cuda.so", cache)
        self.env = {"LD_LIBRARY_PATH": ":".join(str(library.parent) for library in self.libraries)}

    @staticmethod
    def job(*arguments):
        return sys.executable, ROOT / "tests/cuda/fake_jobs.py", *arguments
