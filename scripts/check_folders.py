"""Check that each folder includes only itself and the folders listed before it.

usage: check_folders.py TREE...

TREE/folders.txt lists the folders of TREE in order, one a line: its name, then what it does. Files at the top
of TREE come after all folders.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (".c", ".cpp", ".h", ".hpp")
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')
TOP = "."


def folder_of(path: Path, tree: Path) -> str:
    first, *rest = path.relative_to(tree).parts
    return first if rest else TOP


def included_folder(name: str, file: Path, tree: Path) -> str | None:
    """The compiler looks beside the file first. A generated header is known by its folder alone."""
    beside, from_top = (Path(os.path.normpath(start / name)) for start in (file.parent, tree))
    path = beside if beside.is_file() else from_top
    if not path.is_relative_to(tree) or (path.parent == tree and not path.is_file()):
        return None
    return folder_of(path, tree)


def problems_in(tree: Path) -> Iterator[str]:
    listing = tree / "folders.txt"
    if not listing.is_file():
        yield f"{listing} is missing"
        return
    listed = [line.split()[0] for line in listing.read_text().splitlines() if line.strip()]
    order = [*listed, TOP]
    files = sorted(path for path in tree.rglob("*") if path.suffix in SUFFIXES)

    for name in listed:
        if not (tree / name).is_dir():
            yield f"{listing}: there is no folder {name}"
    for name in sorted({folder_of(file, tree) for file in files} - set(order)):
        yield f"{listing}: {name} is not listed"
    for file in files:
        folder = folder_of(file, tree)
        later = order[order.index(folder) + 1 :] if folder in order else []
        for number, line in enumerate(file.read_text().splitlines(), start=1):
            if (match := INCLUDE.match(line)) and included_folder(match[1], file, tree) in later:
                yield f"{file}:{number}: {match[1]} comes after {folder} in {listing.name}"


def main(*trees: str) -> int:
    problems = [problem for tree in trees for problem in problems_in(Path(os.path.normpath(tree)))]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
