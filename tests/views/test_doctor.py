import os
import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture
def doctor(stepleak):
    """Gives the output as one line, since it is wrapped."""
    return lambda *arguments, **options: " ".join(stepleak("doctor", *arguments, **options).stdout.split())


def test_a_healthy_machine_and_program(doctor, compiled, tmp_path):
    assert "loads and records" in doctor()
    text = doctor("--", compiled("views/looper.c"), env={"TMPDIR": tmp_path})
    assert "counted by calls of stepleak_step()" in text and "No problem found" in text
    assert list(tmp_path.iterdir()) == []


def test_a_missing_temporary_folder_gets_a_remedy(doctor, tmp_path):
    assert "set TMPDIR" in doctor(env={"TMPDIR": tmp_path / "gone"}, status=3)


def test_a_static_program_and_the_pointer_from_run(stepleak, doctor, compiled, tmp_path):
    program = compiled("views/future_python.c", "-static")
    assert "stepleak doctor" in stepleak.run(program).job.stderr
    assert "is statically linked" in doctor("--", program, status=3)
    script = tmp_path / "script"
    script.write_text(f"#!{program} -u\n")
    script.chmod(0o755)
    assert f"{program} is statically linked" in doctor("--no-run", "--", script, status=3)


def test_a_setuid_program(doctor, compiled, tmp_path):
    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    program = Path(shutil.copy(compiled("views/looper.c"), tmp_path))
    program.chmod(0o4700)
    assert "is setuid, so the loader ignores LD_PRELOAD for other users" in doctor("--", program)
    if os.getuid() == 0:
        os.chown(program, 65534, -1)
        program.chmod(0o4700)
        assert "is setuid, so the loader ignores LD_PRELOAD remedy" in doctor("--", program, status=3)


def test_a_cleared_preload(doctor):
    assert "`env -i` clears LD_PRELOAD" in doctor("--", "env", "-i", "/bin/true", status=3)
    text = doctor("--", "sh", "-c", "unset LD_PRELOAD; sleep 1; true", status=3)
    assert "LD_PRELOAD was cleared or replaced before" in text and "sleep" in text
    assert "LD_PRELOAD does not reach" in doctor("--no-run", "--", "sbatch", "job.sh", status=3)


def test_an_unsupported_python(doctor, compiled):
    text = doctor("--", compiled("views/future_python.c", "-rdynamic"), status=3)
    assert "Python 3.99.0 is not supported" in text and "; use CPython 3.10 to 3.15" in text


def test_a_pytorch_whose_hooks_never_fire(doctor, tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("from . import version\n")
    (tmp_path / "torch/version.py").write_text("__version__ = '9.9'\n")
    text = doctor("--", sys.executable, "-c", "import torch, json", status=3)
    assert "PyTorch 9.9 is loaded, but its allocator's hooks never fired" in text
    assert "optimizer and forward hooks never fired" in text


def test_a_real_pytorch_job_is_stopped_after_its_first_steps(doctor, python_for):
    job = "import torch\nmodel = torch.nn.Linear(2, 2)\nwhile True: model(torch.ones(2))"
    text = doctor("--time", "4min", "--", python_for("torch-2.10"), "-c", job)
    assert (
        "the tensors of PyTorch 2.10" in text and "counted by forward calls" in text and "was stopped" in text
    )


def test_an_allocator_ahead_of_the_shim(doctor, compiled, shim, tmp_path):
    assert "malloc does not reach stepleak" in doctor("--", compiled("views/own_malloc.c"), status=3)
    env = {"LD_PRELOAD": f"libjemalloc.so.2:{shim}", "STEPLEAK_DIR": tmp_path / "dump"}
    assert "libjemalloc.so.2 is ahead of libstepleak.so" in doctor("--no-run", env=env, status=3)


def test_an_unwritable_folder_a_switch_and_a_failing_command(doctor, tmp_path):
    (tmp_path / "file").touch()
    text = doctor(
        "-o", "file/dump", "--", "sh", "-c", "echo no data; exit 7", env={"STEPLEAK_DISABLE": 1}, status=3
    )
    assert "cannot write to file/dump" in text and "STEPLEAK_DISABLE" in text and "status 7: no data" in text
    assert "is not found" in doctor("--", "./absent", status=3)


def test_nothing_that_it_started_is_left_running(doctor, tmp_path):
    doctor("--time", "1s", "--", "sh", "-c", "setsid sleep 100 & echo $! > pid; wait", status=None)
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_what_gpu_tracking_is_possible(doctor, fake_gpu):
    text = doctor("--no-run", env=fake_gpu.env)
    assert (
        "device, pinned and NCCL memory are tracked" in text
        and "NVML is here" in text
        and "CUPTI is here" in text
    )
