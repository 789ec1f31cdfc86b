"""Completes the samples of a release. usage: PYTHONPATH=tests python tests/released/record.py VERSION"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from pinned.record import enter_neutral_folder
from support.product import Stepleak
from support.programs import python_for

HERE = Path(__file__).parent
# Each sample's folder within that of a release, and its job.
SAMPLES = {".": ("job.py",), "small": ("sized_job.py", "64"), "large": ("sized_job.py", "64000")}
LIMIT = ("--max-growth", "64B/step")


def record(stepleak, folder, job):
    folder.mkdir(exist_ok=True)
    dump, pack, baseline = (folder / name for name in ("dump", "dump.steppack", "baseline.json"))
    if not dump.exists():
        shutil.copytree(stepleak.run(python_for("torch-2.10"), *job, cwd=HERE).dump, dump)
    if not pack.exists():
        stepleak("pack", dump, "-o", pack)
    if not baseline.exists():
        stepleak("report", dump, *LIMIT, "-o", baseline)

    (finding,) = json.loads(baseline.read_text())["findings"]
    frame = next(frame for frame in finding["sites"][0]["frames"] if frame.get("user"))
    patterns = {
        "id": finding["id"],
        "frame": "{file}:{line} in {function}".format(**frame),
        "holder": " -> ".join(finding["holder"]["path"]),
    }
    for key, pattern in patterns.items():
        if pattern and not (config := folder / f"by-{key}.toml").exists():
            config.write_text(f'[[suppress]]\n{key} = "{pattern}"\nreason = "Kept for a plot"\n')


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    enter_neutral_folder(__file__)
    stepleak, release = Stepleak(Path(tempfile.gettempdir())), HERE / sys.argv[1]
    for name, job in SAMPLES.items():
        record(stepleak, release / name, job)
    if not (release / "stepleak.toml").exists():
        shutil.copy(HERE / "1/stepleak.toml", release)
