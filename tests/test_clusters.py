"""Real launchers: each gives one report that blames the one leaking rank."""

import contextlib
import os
import shutil

import pytest

from support.product import EXECUTABLE
from support.programs import ROOT, execute, started
from support.scenes import blamed_line, check

JOB = ROOT / "tests/analyzer/two_ranks.py"
ADDRESSES = ("10.77.0.1", "10.77.0.2")


def assert_blames_rank_1(folder):
    report = check(folder, status=1)
    (finding,) = (finding for finding in report["findings"] if finding["gating"])
    assert finding["ranks"] == [1]
    assert finding["bytes_per_unit"] == pytest.approx(64 * 256 * 4, rel=0.05)
    assert "output = model(" in JOB.read_text().splitlines()[blamed_line(finding) - 1]
    assert [(p["rank"], p["steps"]) for p in report["processes"] if p["role"] == "main"] == [(0, 30), (1, 30)]
    assert report["gaps"] == []
    check(folder, "--ranks", "0", status=0)
    return report


@pytest.fixture
def nodes():
    """Two network namespaces with a cable between them, and no other connection."""
    names = [f"stepleak-{os.getpid()}-{node}" for node in range(2)]
    with contextlib.ExitStack() as cleanup:
        for name in names:
            if not shutil.which("ip") or execute("ip", "netns", "add", name, status=None).returncode:
                pytest.skip("network namespaces need iproute2 and root")
            cleanup.callback(execute, "ip", "netns", "delete", name)
        cable = ("cable", "netns", names[0], "type", "veth", "peer", "name", "cable", "netns", names[1])
        execute("ip", "link", "add", *cable)
        for name, address in zip(names, ADDRESSES, strict=True):
            execute("ip", "-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for device in ("cable", "lo"):
                execute("ip", "-n", name, "link", "set", device, "up")
        yield names


def test_torchrun_on_two_nodes_with_equal_pids_and_a_folder_each(nodes, python_for, tmp_path):
    def node(number):
        machine = (
            "ip",
            "netns",
            "exec",
            nodes[number],
            "unshare",
            "--uts",
            "--pid",
            "--fork",
            "--mount-proc",
        )
        # LLVM's OpenMP aborts if it finds a file with its pid in /dev/shm.
        named = ("sh", "-c", f'hostname node{number} && mount -t tmpfs none /dev/shm && exec "$@"', "sh")
        track = (EXECUTABLE, "run", "-o", tmp_path / f"node{number}", "--", python_for("torch-2.10"))
        torchrun = ("-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={number}")
        master = (f"--master-addr={ADDRESSES[0]}", f"--local-addr={ADDRESSES[number]}")
        return started(*machine, *named, *track, *torchrun, *master, JOB, env={"GLOO_SOCKET_IFNAME": "cable"})

    with node(0) as first, node(1) as second:
        for process in (first, second):
            _, errors = process.communicate(timeout=600)
            assert process.returncode == 0, errors
    report = assert_blames_rank_1(tmp_path)
    assert {process["host"] for process in report["processes"]} == {"node0", "node1"}
    assert "rank 1 is missing" in check(tmp_path / "node0", status=3)["gaps"][0]


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_mpirun_with_a_launcher_for_each_rank_and_a_shared_folder(python_for, tmp_path):
    mpirun = (
        "mpirun",
        "-n",
        "2",
        "--oversubscribe",
        "--allow-run-as-root",
        "--mca",
        "plm_rsh_agent",
        "false",
    )
    track = (EXECUTABLE, "run", "-o", tmp_path / "dump", "--")
    execute(*mpirun, *track, python_for("torch-2.10"), JOB, tmp_path / "store", timeout=600)
    assert_blames_rank_1(tmp_path / "dump")
