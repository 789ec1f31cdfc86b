"""Runs peaks/parts_job.py, and holds what `peak` says against an independent count."""

import json

from support.product import EXECUTABLE
from support.programs import ROOT, execute

TWO_RANKS = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def parts_job(python, way):
    return python, *(TWO_RANKS if way in ("ddp", "fsdp") else ()), ROOT / "tests/peaks/parts_job.py", way


def peak_of(dump):
    """Of the fullest process. Its parts must sum to their totals."""
    process = json.loads(execute(EXECUTABLE, "peak", dump, "--format", "json").stdout)["processes"][0]
    assert sum(process["composition"]["parts"].values()) == process["composition"]["bytes"]
    assert all(abs(sum(one["parts"].values()) - one["total"]) < 20 for one in process["resources"])
    return process


def errors_against_tracker(stepleak, python, way):
    """How far each part is from PyTorch's MemTracker, as a share of the peak. It prints both."""
    ours = peak_of(stepleak.run(*parts_job(python, way), env=LOOPBACK).dump)["composition"]["parts"]
    theirs = json.loads(execute(*parts_job(python, way), "count", env=LOOPBACK).stdout.splitlines()[-1])
    print(way, *(f"{part} {ours[part] / 1e6:.0f} / {theirs[part] / 1e6:.0f} MB" for part in ours), sep="; ")
    return {part: abs(ours[part] - theirs[part]) / sum(theirs.values()) for part in ours}
