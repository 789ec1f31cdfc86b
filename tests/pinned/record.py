"""Records jobs into packs/. usage: PYTHONPATH=tests python tests/pinned/record.py NAME...

The jobs see the checkout, the build and the interpreters under /tmp/job, on a host named node, so that a pack
names nothing of the machine that made it.
"""

import os
import sys
import tempfile
from pathlib import Path

from support import cuda, dumpfile
from support.dumpwriter import framed
from support.product import BUILD, Stepleak
from support.programs import ROOT, Compiler, python_for

NEUTRAL = Path("/tmp/job")
ENTER = """
hostname node
mount -t tmpfs none "$0"
mkdir "$0/src" "$0/build" "$0/cache" "$0/tmp"
mount --bind "$1" "$0/src"
mount --bind "$2" "$0/build"
mount --bind "$3" "$0/cache"
shift 3
export PYTHONPATH=$0/src/tests STEPLEAK_BUILD_DIR=$0/build XDG_CACHE_HOME=$0/cache TMPDIR=$0/tmp
exec "$@"
"""
SMALL = "pinned/small_jobs.py"


class Recorder:
    """Each method runs a job, and gives its dump."""

    def __init__(self, folder):
        self.stepleak, self.compiled = Stepleak(folder), Compiler(folder)

    def run(self, *job, **options):
        return self.stepleak.run(*job, cwd=ROOT / "tests", **options).dump

    def python(self, *arguments, interpreter="torch-2.10", **options):
        return self.run(python_for(interpreter), *arguments, **options)

    def ranks(self, present, world_size, *arguments):
        script = " && ".join(f'RANK={rank} "$@"' for rank in present)
        job = python_for("torch-2.10"), SMALL, *arguments
        return self.run("sh", "-c", script, "sh", *job, env={"WORLD_SIZE": world_size})

    def gpu(self, *arguments, **options):
        env = cuda.FakeGpu(self.compiled).env
        # An interpreter with PyTorch beside it would load the real libc10.so.
        return self.python("cuda/fake_jobs.py", *arguments, interpreter="3.14", env=env, **options)

    def spoiled(self, change):
        dump = self.python(SMALL, "keep_nothing")
        (file,) = dump.glob("*.stepleak")
        file.write_bytes(change(file.read_bytes()))
        return dump


def with_graphs(count, dump):
    """Keeps the last object graph of so many processes, and no other. One of PyTorch packs to 0.5 MB."""
    graph = dumpfile.RECORDS.index("graph")
    processes = [process for process in dumpfile.read_dump(dump) if process.payloads("graph")]
    for index, process in enumerate(reversed(processes)):
        kept = process.payloads("graph")[-1].number() if index < count else None
        records = [
            framed(dumpfile.RECORDS[kind], payload)
            for kind, payload in process.records
            if kind != graph or dumpfile.Payload(payload).number() == kept
        ]
        header = process.path.read_bytes()[: len(dumpfile.HEADER)]
        process.path.write_bytes(header + b"".join(records))
    return dump


JOBS = {
    "python_holders": lambda r: r.python(
        "holders/python_job.py", r.compiled.library("holders/keeper.c", name="libkeeper.so")
    ),
    "chains_and_loggers": lambda r: r.python("holders/indirect_job.py", interpreter="torch-2.6"),
    "handlers_per_trial": lambda r: r.python("holders/handlers_job.py", interpreter="torch-2.14"),
    "one_list": lambda r: r.python(SMALL, "keep"),
    "under_the_limit": lambda r: r.python(SMALL, "keep", "40", "64"),
    "native_program": lambda r: r.run(r.compiled("analyzer/known_lines.cpp", "-O1"), flags=["--exact"]),
    "threads": lambda r: r.python(SMALL, "start_threads"),
    "descriptors": lambda r: r.python(SMALL, "open_files"),
    "mappings": lambda r: r.python(SMALL, "map_memory"),
    "by_time": lambda r: r.python(SMALL, "keep_without_steps"),
    "freed_with_its_trial": lambda r: r.python(SMALL, "keep_for_a_trial"),
    "scattered": lambda r: r.python(SMALL, "scatter"),
    "levelled_off": lambda r: r.python(SMALL, "level_off"),
    "spare_objects": lambda r: r.python("programs/spare_objects.py", "fill_free_lists", "60"),
    "clean": lambda r: r.python(SMALL, "keep_nothing"),
    "killed": lambda r: r.python(SMALL, "get_killed", "0", status=-9),
    "killed_with_a_leak": lambda r: r.python(SMALL, "get_killed", "8192", status=-9),
    "too_short": lambda r: r.python(SMALL, "keep", "12"),
    "damaged": lambda r: r.spoiled(lambda data: data[:-3000] + bytes(8) + data[-2992:]),
    "truncated": lambda r: r.spoiled(lambda data: data[:-3]),
    "four_ranks": lambda r: r.ranks(range(4), 4, "keep_on_odd_ranks"),
    "missing_rank": lambda r: r.ranks([0, 2], 3, "keep_nothing"),
    "gpu_tensors": lambda r: r.gpu("leak_tensors", "native"),
    "gpu_communicators": lambda r: r.gpu("leak_communicators"),
    "gpu_unexplained": lambda r: r.gpu("leak_modules"),
    "gpu_full_by_leak": lambda r: r.gpu("run_out_by_leak", status=1),
    "gpu_full_by_step": lambda r: r.gpu("run_out_by_step", status=1),
    "gpu_full_by_fragments": lambda r: r.gpu("run_out_by_fragments", status=1),
    "tensors_and_autograd": lambda r: with_graphs(1, r.python("holders/torch_job.py")),
    "lost_dtensor_specs": lambda r: with_graphs(1, r.python("../examples/fsdp_fused_adamw.py")),
    "models_per_trial": lambda r: with_graphs(0, r.python("../examples/fabric_per_epoch.py")),
    "loader_workers": lambda r: with_graphs(0, r.python("workloads/audio_crops_persistent_loader.py")),
    "bounded_buffers": lambda r: with_graphs(
        0, r.python("programs/filling_buffers.py", interpreter="torch-2.14")
    ),
}


def enter_neutral_folder(script):
    """Starts the calling script again under NEUTRAL, unless it is there."""
    if ROOT.is_relative_to(NEUTRAL):
        return
    NEUTRAL.mkdir(exist_ok=True)
    cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    again = sys.executable, NEUTRAL / "src" / Path(script).resolve().relative_to(ROOT), *sys.argv[1:]
    unshare = "unshare", "--user", "--map-root-user", "--mount", "--uts"
    os.execlp("unshare", *unshare, "sh", "-ec", ENTER, NEUTRAL, ROOT, BUILD, cache, *again)


if __name__ == "__main__":
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(JOBS):
        sys.exit(f"{__doc__}\nThe names: {' '.join(JOBS)}")
    enter_neutral_folder(__file__)
    recorder = Recorder(Path(tempfile.gettempdir()))
    for name in sys.argv[1:]:
        pack = ROOT / f"tests/pinned/packs/{name}.steppack"
        print(recorder.stepleak("pack", JOBS[name](recorder), "-o", pack).stderr, end="", flush=True)
