"""Find NVIDIA's headers and runtime libraries, for Meson and for the tests.

usage: find_cuda.py include | LIBRARY

`include` prints the folders that hold the CUDA, CUPTI, NVML and NCCL headers, one a line. A file name such as
`libcudart_static.a` prints that library's path. NVIDIA's PyPI packages come before an installed toolkit,
because their versions are pinned.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

HEADERS = ("cuda.h", "crt/host_config.h", "cupti.h", "nvml.h", "nccl.h")


def roots() -> Iterator[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    for packages in (*map(Path, sys.path), *cache.glob("stepleak/tools/lib/python*/site-packages")):
        for component in ("cu13", "nccl", "cuda_runtime"):
            yield packages / "nvidia" / component
    nvcc = shutil.which("nvcc")
    for toolkit in (os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"):
        if toolkit:
            yield Path(toolkit)
            yield Path(toolkit, "extras/CUPTI")
    yield Path("/usr")


def folder_with(name: str, *subfolders: str) -> Path:
    for root in roots():
        for subfolder in subfolders:
            if (root / subfolder / name).exists():
                return root / subfolder
    sys.exit(f"NVIDIA's {name} was not found. Run scripts/setup, or set CUDA_HOME to a CUDA 13 toolkit.")


def main(wanted: str) -> None:
    if wanted == "include":
        print(*dict.fromkeys(folder_with(header, "include") for header in HEADERS), sep="\n")
    else:
        print(folder_with(wanted, "lib", "lib64", f"lib/{os.uname().machine}-linux-gnu") / wanted)


if __name__ == "__main__":
    main(*sys.argv[1:])
