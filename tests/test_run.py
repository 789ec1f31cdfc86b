"""`stepleak run` and `stepleak lib`: the job cannot tell that a launcher is in between."""

import json
import os
import pty
import shutil
import signal
import sys

import pytest

from support.product import EXECUTABLE, SHIM
from support.programs import execute, started

STEPS = """
import ctypes, sys
kept = []
for step in range(30):
    kept.append(bytes(int(sys.argv[1])))
    ctypes.CDLL(None).stepleak_step()
sys.exit(int(sys.argv[2]))
"""


def test_the_job_keeps_its_arguments_streams_and_status(stepleak):
    script = 'cat; printf "[%s]" "$@"; exit 7'
    job = stepleak.run("sh", "-c", script, "sh", "--", "-o", "", "--help", input="in", status=7).job
    assert job.stdout == "in[--][-o][][--help]"
    assert job.stderr.startswith("stepleak: ")
    assert stepleak("run", "-q", "echo", "-o", "--", "x").stdout == "-o -- x\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGSEGV])
def test_run_ends_by_the_jobs_signal(stepleak, number):
    stepleak.run("sh", "-c", f"ulimit -c 0; kill -{number} $$", status=-number)


def test_the_job_inherits_ignored_and_blocked_signals(tmp_path):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    job = ("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    tracked = execute(EXECUTABLE, "run", "--", *job, preexec_fn=prepare, cwd=tmp_path)
    assert tracked.stdout == execute(*job, preexec_fn=prepare).stdout


COUNT_SIGNALS = """
import signal
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name, flush=True)
"""


def test_signals_are_forwarded_and_those_to_the_whole_group_arrive_once(tmp_path):
    keyboard, terminal = pty.openpty()

    def take_terminal():
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    command = (EXECUTABLE, "run", "--", sys.executable, "-c", COUNT_SIGNALS)
    with started(*command, preexec_fn=take_terminal, cwd=tmp_path) as run:
        assert run.stdout.readline() == "ready\n"
        # While the launcher is stopped, a second copy cannot merge with the first.
        run.send_signal(signal.SIGSTOP)
        os.write(keyboard, b"\x03")
        assert run.stdout.readline() == "SIGINT\n"
        os.killpg(run.pid, signal.SIGHUP)
        assert run.stdout.readline() == "SIGHUP\n"
        run.send_signal(signal.SIGCONT)
        run.send_signal(signal.SIGUSR1)
        assert run.stdout.readline() == "SIGUSR1\n"
        run.terminate()
        assert (run.stdout.read(), run.wait(60)) == ("", 0)
    os.close(keyboard)
    os.close(terminal)


def test_a_command_that_cannot_start_ends_as_in_a_shell(stepleak, tmp_path):
    (tmp_path / "data").touch()
    assert "command not found" in stepleak.run("no-such-command", status=127).job.stderr
    assert "Permission denied" in stepleak.run("./data", status=126).job.stderr


@pytest.mark.parametrize(
    "flags",
    [("--cuda", "cupit"), ("--max-size", "1kB"), ("--max-growth", "4KiB"), ("--ranks", "3-1"), ("--exat",)],
)
def test_a_wrong_option_is_refused_before_the_job_starts(stepleak, tmp_path, flags):
    assert stepleak.run("touch", "started", flags=flags, status=2).job.stderr.startswith("stepleak: ")
    assert not (tmp_path / "started").exists()


def test_options_reach_the_job_as_variables_with_the_shim_first(stepleak, tmp_path):
    flags = ("-o", "out", "--exact", "--cuda", "hooks", "--max-size", "1MiB")
    job = stepleak("run", *flags, "--", "env", env={"LD_PRELOAD": f"libm.so.6 {SHIM}"})
    variables = dict(line.split("=", 1) for line in job.stdout.splitlines() if "=" in line)
    assert variables["LD_PRELOAD"] == stepleak("lib").stdout.strip() + ":libm.so.6"
    names = ("DIR", "EXACT", "CUDA", "MAX_SIZE")
    assert [variables[f"STEPLEAK_{name}"] for name in names] == [
        str(tmp_path / "out"),
        "1",
        "hooks",
        "1048576",
    ]


@pytest.mark.parametrize(("size", "job_status", "status"), [(0, 0, 0), (50000, 0, 1), (50000, 9, 9)])
def test_check_gives_its_status_to_a_job_that_succeeds(stepleak, size, job_status, status):
    run = stepleak.run(sys.executable, "-c", STEPS, size, job_status, flags=["--check"], status=status)
    assert run.job.stderr.startswith("stepleak: LEAK" if size else "stepleak: CLEAN")


@pytest.mark.parametrize(("world_size", "is_partial"), [("1", False), ("4", True)])
def test_the_summary_of_one_launch_says_that_other_ranks_are_not_in_it(
    stepleak, compiled, world_size, is_partial
):
    run = stepleak.run(compiled("shim/loop.c"), "steps=30", env={"RANK": "0", "WORLD_SIZE": world_size})
    assert "CLEAN" in run.job.stderr
    assert ("this covers 1 of 4 ranks" in run.job.stderr) == is_partial


def test_an_unrecorded_job_does_not_pass_on_an_earlier_run(stepleak):
    command = ("run", "--check", "-o", "dump", "--", sys.executable, "-c", STEPS, 0, 0)
    stepleak(*command)
    assert "nothing was recorded" in stepleak(*command, env={"STEPLEAK_DISABLE": 1}, status=3).stderr


def test_an_installation_whose_path_holds_a_space_and_a_colon_works(tmp_path):
    root = tmp_path / "my tools:2"
    for folder in ("bin", "lib/stepleak"):
        (root / folder).mkdir(parents=True)
    shutil.copy(EXECUTABLE, root / "bin")
    assert "libstepleak.so is missing" in execute(root / "bin/stepleak", "lib", status=2).stderr
    for library in SHIM.parent.glob("*.so"):
        shutil.copy(library, root / "lib/stepleak")
    job = (sys.executable, "-c", STEPS, 50000, 0)
    execute(root / "bin/stepleak", "run", "-o", "dump", "--", *job, cwd=tmp_path, env={"TMPDIR": tmp_path})
    report = json.loads(execute(EXECUTABLE, "check", tmp_path / "dump", "-f", "json", status=1).stdout)
    assert report["warnings"] == []
