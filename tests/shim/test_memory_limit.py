"""Control groups, made up in a private mount: the limit in the forecast, and graphs that would pass it."""

import sys

import pytest

from support.product import Run
from support.programs import execute

MIB = 1 << 20
LIMIT = 700 * MIB

# The group is the shell's until it is replaced, and /proc/PID/cgroup stays the same file after that.
IN_GROUP = 'mount --bind groups /sys/fs/cgroup && mount --bind cgroup /proc/$$/cgroup && exec env "$@"'
JOB = """
import ctypes
kept = []
for _ in range(40):
    kept.append(bytearray(b"x" * 100_000))
    ctypes.PyDLL(None).stepleak_step()
"""
VERSIONS = {
    1: (
        "4:memory:/job/task\n0::/\n",
        "memory/job",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_",
    ),
    2: ("0::/job/task\n", "job", "memory.max", "memory.current", ""),
}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("used", "cached", "has_room"),
    [(100 * MIB, 0, True), (LIMIT, 400 * MIB, True), (LIMIT - 30 * MIB, 0, False)],
)
def test_a_graph_is_taken_only_with_room_under_the_limit(
    tmp_path, shim, own_mounts, version, used, cached, has_room
):
    membership, folder, limit_file, usage_file, prefix = VERSIONS[version]
    (tmp_path / "cgroup").write_text(membership)
    group = tmp_path / "groups" / folder
    (group / "task").mkdir(parents=True)
    (group / "task" / limit_file).write_text("max\n" if version == 2 else f"{2**63 - 4096}\n")
    (group / limit_file).write_text(f"{LIMIT}\n")
    (group / usage_file).write_text(f"{used}\n")
    (group / "memory.stat").write_text(f"anon 5\n{prefix}inactive_file {cached}\n{prefix}active_file 0\n")

    command = (f"LD_PRELOAD={shim}", "STEPLEAK_DIR=dump", sys.executable, "-c", JOB)
    run = Run(execute(*own_mounts, "sh", "-c", IN_GROUP, "sh", *command, cwd=tmp_path), tmp_path / "dump")
    report = run.check(status=1)
    assert report["findings"][0]["holder"]["kind"] == ("python" if has_room else "unknown")
    assert any("close to its memory limit" in line for line in report["warnings"]) != has_room
    [process] = run.processes()
    assert [usage for usage in process.usage.values() if LIMIT in usage.values()]
