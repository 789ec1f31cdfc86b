"""Whole outputs for the packs in pinned/, whose README says how to renew them."""

import difflib
import json
import os
from pathlib import Path

import pytest

from support.product import EXECUTABLE
from support.programs import execute

FOLDER = Path(__file__).parent / "pinned"
PACKS = sorted(path.stem for path in FOLDER.glob("packs/*.steppack"))

# The name of an expected file, and the command that gives it. The pack follows the command's first word.
FOR_EVERY_PACK = {
    "report.txt": "report",
    "report-all.txt": "report --all",
    "check.json": "check --format json",
}
CI_FORMATS = {
    "report.md": "report --format markdown",
    "report.xml": "report --format junit",
    "report.sarif": "report --format sarif",
}


def text_and_json(name, command):
    return {f"{name}.txt": command, f"{name}.json": f"{command} --format json"}


PEAK = text_and_json("peak", "peak")
WHY_FIRST = text_and_json("why-1", "why 1")
FOR_SOME_PACKS = {
    "one_list": CI_FORMATS
    | PEAK
    | WHY_FIRST
    | text_and_json("why-type", "why bytearray")
    | text_and_json("diff", "diff mark:warm step:30")
    | text_and_json("suppressed", "check --config policies/suppressed.toml")
    | text_and_json("over-budget", "check --config policies/over-budget.toml")
    | text_and_json("expired", "check --config policies/expired.toml")
    | text_and_json("max-peak", "check --config policies/max-peak.toml")
    | text_and_json("baseline", "check --baseline policies/one-list.json")
    | text_and_json("worse-than-baseline", "check --baseline policies/one-list-at-half-the-rate.json")
    | {f"suppressed-{name}": f"{line} --config policies/suppressed.toml" for name, line in CI_FORMATS.items()}
    | {"export.csv": "export --format csv", "export.folded": "export --format folded"},
    "under_the_limit": text_and_json("tight", "check --max-growth 32B/step"),
    "python_holders": {"why-cycle.txt": "why InCycle", "why-lost.txt": "why LostReference"},
    "native_program": WHY_FIRST | text_and_json("diff", "diff step:10 mark:late"),
    "handlers_per_trial": {"diff.txt": "diff trial:2 trial:5", "export.csv": "export --format csv"},
    "levelled_off": {"warm-up.txt": "check --warm-up 50steps"},
    "descriptors": {"limited.txt": "check --max-unexplained 1kB/step"},
    "killed": CI_FORMATS,
    "clean": CI_FORMATS,
    "four_ranks": CI_FORMATS | {"rank-2.txt": "check --ranks 2", "peak-all.txt": "peak --all"},
    "gpu_tensors": PEAK
    | text_and_json("limits", "check --config policies/cuda-tensor-limits.toml")
    | {"export.csv": "export --format csv"},
    "gpu_communicators": PEAK | {"why-1.txt": "why 1"},
    "gpu_unexplained": text_and_json("limited", "check --max-unexplained 1MB/step"),
    "gpu_full_by_leak": PEAK | {"report.md": "report --format markdown"},
    "gpu_full_by_fragments": PEAK,
    "tensors_and_autograd": {"why-1.txt": "why 1", "why-type.txt": "why DTensor", "peak.txt": "peak"},
    "lost_dtensor_specs": {"why-1.txt": "why 1", "diff.txt": "diff step:10 step:60"},
}


def commands(pack):
    return FOR_EVERY_PACK | FOR_SOME_PACKS.get(pack, {})


def laid_out(value, indent=""):
    """JSON with its members sorted, and with each frame or other flat object on one line."""
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    line = json.dumps(value, sort_keys=True, ensure_ascii=False)
    is_flat = not any(isinstance(member, dict | list) for member in members)
    if is_flat and (len(line) <= 100 or not isinstance(value, list)):
        return line
    inner = indent + " "
    if isinstance(value, dict):
        rows = [f"{inner}{json.dumps(key)}: {laid_out(value[key], inner)}" for key in sorted(value)]
    else:
        rows = [inner + laid_out(member, inner) for member in value]
    return "\n".join((line[0], ",\n".join(rows), indent + line[-1]))


def rounded(digits):
    """The last bits of a sum depend on its order and on the compiler."""
    return float(f"{float(digits):.9g}")


def output_of(pack, name):
    command, *options = commands(pack)[name].split()
    arguments = command, f"packs/{pack}.steppack", *options
    result = execute(EXECUTABLE, *arguments, status=None, cwd=FOLDER)
    output = result.stdout
    if output and name.endswith((".json", ".sarif")):
        output = laid_out(json.loads(output, parse_float=rounded)) + "\n"
    errors = "".join(f"[stderr] {line}\n" for line in result.stderr.splitlines())
    return output + errors + (f"[exit status {result.returncode}]\n" if result.returncode else "")


@pytest.mark.parametrize(("pack", "name"), [(pack, name) for pack in PACKS for name in commands(pack)])
def test_output_is_unchanged(pack, name):
    file, output = FOLDER / "expected" / pack / name, output_of(pack, name)
    if os.environ.get("STEPLEAK_RENEW_PINNED"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(output)
    if output != (expected := file.read_text()):
        lines = difflib.unified_diff(
            expected.splitlines(), output.splitlines(), str(file), "now", lineterm=""
        )
        pytest.fail("\n".join(list(lines)[:200]), pytrace=False)


def test_every_expected_file_is_compared():
    files = {(path.parent.name, path.name) for path in FOLDER.glob("expected/*/*")}
    assert files == {(pack, name) for pack in {*PACKS, *FOR_SOME_PACKS} for name in commands(pack)}
