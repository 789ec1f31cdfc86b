"""Made-up jobs, written as functions from a step's number to a site's live (bytes, blocks)."""

import json

from support.dumpwriter import ProcessWriter
from support.product import EXECUTABLE
from support.programs import execute


def leak(size):
    return lambda step: (step * size, step)


def flat(_step):
    return 4096, 1


def line(writer, number, domain="heap", function="train", device=None):
    return writer.site(domain, (function, "train.py", number), device=device)


def play(writer, sites, steps=100, **snapshot):
    for step in range(1, steps + 1):
        writer.snapshot({site: live(step) for site, live in sites.items()}, **snapshot)
    return writer


def job(lines, steps=100, boundary="update", elapsed_ns=10**7, **process):
    """One process, not yet ended, whose `lines` map line numbers of train.py to functions."""
    writer = ProcessWriter(**process)
    sites = {line(writer, number): live for number, live in lines.items()}
    return play(writer, sites, steps, boundary=boundary, elapsed_ns=elapsed_ns)


def start_trial(writer, changed=None):
    writer.snapshot(changed or {}, "construction").record("trial", writer.sequence, "Net")


def check(folder, *options, status):
    command = (EXECUTABLE, "check", folder, "--format", "json", *options)
    return json.loads(execute(*command, status=status, cwd=folder).stdout)


def gating(report):
    """The line, unit and rate of each gating finding."""
    return [(blamed_line(f), f["unit"], f["bytes_per_unit"]) for f in report["findings"] if f["gating"]]


def blamed_line(finding):
    return next((frame["line"] for frame in finding["sites"][0]["frames"] if frame.get("user")), None)
