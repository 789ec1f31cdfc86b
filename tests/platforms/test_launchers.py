"""What launchers and schedulers do around a job changes no verdict."""

import contextlib
import fcntl
import os
import pty
import shutil
import socket
import sys
import termios

import pytest

from support.product import EXECUTABLE
from support.programs import started
from support.scenes import check

STEPS = "import ctypes, os, time\nfor _ in range(50): ctypes.CDLL(None).stepleak_step()\n"
WORK = "\nfor _ in range(1100): time.sleep(0.01), bytes(1000)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("subprocess.run(['sleep', '11'])", 3),
        ("subprocess.run('sleep 11; true', shell=True)", 3),
        (f"subprocess.run(['./sbatch']){WORK}", 3),
        (f"subprocess.run('./sbatch | cat', shell=True){WORK}", 3),
        ("for _ in range(11): subprocess.run(['./docker']), time.sleep(1)", 3),
        (f"subprocess.run(['./docker']){WORK}", 0),
        (
            "log = subprocess.Popen(['cat'], stdin=-1)\n"
            "for _ in range(4): bytes(10**5), time.sleep(3)\nlog.communicate()",
            0,
        ),
        (f"logger = subprocess.Popen(['cat'], stdin=subprocess.PIPE){WORK}\nlogger.communicate()", 0),
        (f"{WORK}\nsubprocess.run(['sleep', '11'])", 0),
        ("time.sleep(11)", 0),
    ],
)
def test_a_launcher_that_only_waits_is_not_clean(stepleak, code, status):
    for name in ("sbatch", "docker"):
        shutil.copy(shutil.which("true"), stepleak.folder / name)
    gaps = stepleak.run(sys.executable, "-c", f"import subprocess, time\n{code}").check(status=status)["gaps"]
    assert all("only waited" in gap for gap in gaps)


@pytest.mark.parametrize("name", ["prte", "prted", "mpiexec.hydra", "hydra_pmi_proxy"])
def test_mpis_daemons_are_launchers(stepleak, name):
    program = shutil.copy(shutil.which("true"), stepleak.folder / name)
    report = stepleak.run(program).check(status=3)
    assert [process["role"] for process in report["processes"]] == ["launcher"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.slow
def test_two_agents_with_ranks_of_their_own_are_one_run(python_for, tmp_path):
    """Kubeflow numbers the pods in RANK."""
    script = tmp_path / "train.py"
    script.write_text(
        f"import torch.distributed as dist\ndist.init_process_group('gloo')\n{STEPS}dist.barrier()"
    )
    track = (EXECUTABLE, "run", "-o", tmp_path / "dump", "--", python_for("torch-2.10"))
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--nproc-per-node=2",
        f"--master-port={free_port()}",
    )
    addresses = ("--master-addr=127.0.0.1", "--local-addr=127.0.0.1")
    with contextlib.ExitStack() as cleanup:
        agents = [
            cleanup.enter_context(
                started(
                    *track,
                    *torchrun,
                    *addresses,
                    f"--node-rank={pod}",
                    script,
                    env={"RANK": pod, "WORLD_SIZE": 4},
                )
            )
            for pod in range(2)
        ]
        for agent in agents:
            errors = agent.communicate(timeout=600)[1]
            assert agent.returncode == 0, errors
    report = check(tmp_path / "dump", status=0)
    assert [process["rank"] for process in report["processes"] if process["role"] == "main"] == [0, 1, 2, 3]
    assert report["warnings"] == []


@pytest.mark.parametrize("wrapper", [(), ("env", "A=1"), ("sh", "-c", 'uname; exec "$@"', "sh")])
def test_any_launchers_own_rank_is_left_out(stepleak, wrapper):
    dump = stepleak.folder / "dump"
    for pod in range(2):
        job = f"'{sys.executable}' -c '{STEPS}'"
        ranks = f"for rank in {2 * pod} {2 * pod + 1}; do RANK=$rank {job}; done; uname; true"
        stepleak("run", "-o", dump, "--", *wrapper, "sh", "-c", ranks, env={"RANK": pod, "WORLD_SIZE": 4})
    assert [p["rank"] for p in check(dump, status=0)["processes"] if p["role"] == "main"] == [0, 1, 2, 3]


def test_a_rank_that_starts_its_peers_keeps_its_own_without_steps(stepleak):
    code = (
        "import os, subprocess, sys\n"
        "if os.environ['RANK'] == '0': subprocess.run(sys.orig_argv, env=os.environ | dict(RANK='1'))"
    )
    report = stepleak.run(sys.executable, "-c", code, env={"RANK": 0, "WORLD_SIZE": 2}).check(status=3)
    assert [process["rank"] for process in report["processes"] if process["role"] == "main"] == [0, 1]


@pytest.mark.parametrize(("has_terminal", "status"), [(True, 0), (False, 3)])
def test_what_is_typed_under_srun_pty_is_no_rank(stepleak, has_terminal, status):
    env = {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 4, "PMI_RANK": 0, "PMI_SIZE": 4, "SLURM_PTY_PORT": 4000}
    ours, theirs = pty.openpty()
    take_terminal = (lambda: fcntl.ioctl(theirs, termios.TIOCSCTTY, 0)) if has_terminal else None
    run = stepleak.run(sys.executable, "-c", STEPS, env=env, preexec_fn=take_terminal)
    os.close(ours), os.close(theirs)
    assert all("ranks 1-3 are missing" in gap for gap in run.check(status=status)["gaps"])


def test_run_waits_for_the_ranks_that_the_first_has_started(stepleak):
    other = f"{STEPS}print(flush=True); time.sleep(1.5)"
    first = (
        f"import subprocess, sys\n{STEPS}"
        "os.environ['RANK'] = '1'\n"
        f"subprocess.Popen([sys.executable, '-c', {other!r}], stdout=-1).stdout.readline()"
    )
    run = stepleak.run(sys.executable, "-c", first, flags=["--check"], env={"RANK": 0, "WORLD_SIZE": 2})
    assert [process["complete"] for process in run.report()["processes"]] == [True, True]


@pytest.mark.parametrize(
    ("before", "preload"), [("true", b"libm.so.6"), ("LD_PRELOAD+=:libc.so.6", b"libm.so.6:libc.so.6")]
)
def test_run_leaves_nothing_in_deepspeeds_file(stepleak, before, preload):
    file = stepleak.folder / "project/.deepspeed_env"
    file.parent.mkdir()
    file.write_bytes(b"NCCL_DEBUG=INFO\r\n")
    code = "import os; open('.deepspeed_env', 'a').writelines(f'{k}={v}\\n' for k, v in os.environ.items())"
    wrapper = ("bash", "-c", f'cd project; {before}; "$@"', "bash")
    stepleak.run(*wrapper, sys.executable, "-c", code, env={"LD_PRELOAD": "libm.so.6", "KEPT": "1"})
    lines = file.read_bytes().split(b"\n")
    assert {b"NCCL_DEBUG=INFO\r", b"KEPT=1", b"LD_PRELOAD=" + preload} <= set(lines)
    assert not [line for line in lines if line.startswith((b"STEPLEAK_", b"ASAN_")) or b"libstepleak" in line]
