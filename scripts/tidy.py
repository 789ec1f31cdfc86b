"""Run clang-tidy on all cores, and skip each file that has passed before with the same inputs.

usage: tidy.py BUILD CACHE FILE...     (from the repository's root)
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
CLANG_TIDY = str(Path(sys.executable).with_name("clang-tidy"))
SOURCE_SUFFIXES = (".c", ".cpp")
HEADER_SUFFIXES = (".h", ".hpp")
PROCESSORS = {"aarch64", "x86_64"}
# Clang need not know each of GCC's options, and the compiler's own warnings are the build's concern.
CLANG_FLAGS = ("-w", "-Qunused-arguments")


@functools.cache
def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


@dataclass
class Unit:
    file: Path
    flags: list[str]

    @functools.cached_property
    def inputs(self) -> set[Path]:
        """The file and the project's headers that it includes, whether or not a condition excludes them."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        if (config := self.file.with_name(".clang-tidy")).exists():
            folders += [ROOT / folder for folder in re.findall(r"-I([\w/]+)", config.read_text())]
        found, waiting = {self.file}, [self.file]
        while waiting:
            file = waiting.pop()
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
                places = {(folder / name).resolve() for folder in (file.parent, *folders)}
                new = {path for path in places - found if path.is_relative_to(ROOT) and path.is_file()}
                found |= new
                waiting += new
        return found

    def fingerprint(self) -> str:
        """Equal in every checkout with the same content."""
        configs = [folder / ".clang-tidy" for folder in self.file.parents if folder.is_relative_to(ROOT)]
        texts = [(str(path), path.read_text()) for path in sorted({*self.inputs, *configs}) if path.exists()]
        everything = repr((output_of(CLANG_TIDY, "--version"), str(self.file), self.flags, texts))
        return hashlib.sha256(everything.replace(str(ROOT), "").encode()).hexdigest()


def flags_from_build(build: Path) -> dict[Path, list[str]]:
    flags: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = [
            word for word in shlex.split(entry["command"]) if re.match(r"-(I|D|U|isystem|std|fno-)", word)
        ]
        absolute = [f"-I{(build / word[2:]).resolve()}" if word.startswith("-I") else word for word in words]
        flags.setdefault((build / entry["file"]).resolve(), absolute)
    return flags


def flags_for(file: Path, known: dict[Path, list[str]]) -> list[str]:
    """A file that Meson does not compile, such as a test's program, borrows the flags of its folder."""
    if file in known:
        return known[file]
    cuda = output_of(sys.executable, "packaging/find_cuda.py", "include").splitlines()
    system = [f"-isystem{folder}" for folder in (*cuda, sysconfig.get_path("include"))]
    flags = [f"-I{ROOT}/include", *(flag for flag in system if flag != "-isystem/usr/include")]
    if file.suffix in (".c", ".h"):
        return ["-xc", "-std=gnu11", *flags]
    relatives = [path for path in known if path.relative_to(ROOT).parts[0] == file.relative_to(ROOT).parts[0]]
    nearest = max(relatives, key=lambda path: len(os.path.commonpath([path, file])), default=None)
    return ["-xc++", "-std=c++20", *flags, *(known[nearest] if nearest else [])]


def problems_in(unit: Unit, cache: Path) -> str:
    passed = cache / unit.fingerprint()
    if passed.exists():
        return ""
    command = [CLANG_TIDY, "--quiet", str(unit.file), "--", *unit.flags, *CLANG_FLAGS]
    result = subprocess.run(command, text=True, capture_output=True)
    if result.returncode != 0:
        return result.stdout or f"{unit.file}: clang-tidy exited {result.returncode}\n{result.stderr}"
    passed.touch()
    return ""


def main(build: Path, cache: Path, *names: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    known = {path: flags for path, flags in flags_from_build(build).items() if path.is_relative_to(ROOT)}
    # Only a compiler for that processor has the headers that such a file needs.
    foreign = PROCESSORS - {os.uname().machine}
    files = [name.resolve() for name in names if name.stem not in foreign]
    units = [Unit(file, flags_for(file, known)) for file in files if file.suffix in SOURCE_SUFFIXES]
    unreached = set(files).difference(*(unit.inputs for unit in units))
    units += [
        Unit(file, flags_for(file, known)) for file in sorted(unreached) if file.suffix in HEADER_SUFFIXES
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        reports = set(pool.map(lambda unit: problems_in(unit, cache), units)) - {""}
    print(*sorted(reports), sep="", end="")
    return 1 if reports else 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
