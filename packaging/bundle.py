"""Copy an ELF file together with the shared libraries that it needs, and their licences.

The copies get private sonames. The loader matches libraries by soname, so a job that later asks for its own
libunwind or liblzma would otherwise be handed ours.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

GLIBC = re.compile(r"(ld-linux-[\w-]+|lib(c|dl|m|pthread|rt|util))\.so\.\d+")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def libraries_of(file: Path, ldd: str) -> dict[str, Path]:
    """The path of each library that `file` loads, directly or not, by soname. glibc is left out."""
    listing = re.findall(r"^\s*(\S+) => (.+?)(?: \(0x\w+\))?$", output_of(ldd, file.absolute()), re.MULTILINE)
    libraries = {name: Path(path) for name, path in listing if not GLIBC.fullmatch(Path(name).name)}
    if missing := [name for name, path in libraries.items() if not path.is_absolute()]:
        sys.exit(f"{file} needs {', '.join(missing)}, which the loader does not find")
    return libraries


def private_name(soname: str) -> str:
    return "libstepleak-" + soname.removeprefix("lib")


def copy_privately(source: Path, copy: Path, rpath: str, strip: str) -> None:
    shutil.copyfile(source, copy)
    copy.chmod(0o755)
    # patchelf cannot be trusted with several edits in one call, and strip cannot be trusted after patchelf.
    output_of(strip, "--strip-unneeded", copy)
    for soname in output_of("patchelf", "--print-needed", copy).split():
        if not GLIBC.fullmatch(soname):
            output_of("patchelf", "--replace-needed", soname, private_name(soname), copy)
    if ".so" in copy.suffixes:
        output_of("patchelf", "--set-soname", copy.name, copy)
    # Unlike RUNPATH, RPATH comes before the job's LD_LIBRARY_PATH.
    output_of("patchelf", "--remove-rpath", copy)
    output_of("patchelf", "--force-rpath", "--set-rpath", rpath, copy)


def conda_licences(file: Path) -> dict[str, list[Path]]:
    for prefix in file.parents:
        for record in prefix.glob("conda-meta/*.json"):
            package = json.loads(record.read_text())
            if str(file.relative_to(prefix)) in package["files"]:
                texts = [prefix / name for name in package["files"] if name.startswith("share/licenses/")]
                texts += Path(package["extracted_package_dir"], "info/licenses").rglob("*")
                return {package["name"]: [text for text in texts if text.is_file()]}
    return {}


def installed_licences(file: Path) -> dict[str, list[Path]]:
    """Of a library that was built from its source: PREFIX/lib/libdw-1.so has them in share/licenses/libdw."""
    name = re.split(r"[-.]", file.name)[0]
    texts = list(file.parents[1].glob(f"share/licenses/{name}/*"))
    return {name: texts} if texts else {}


def debian_licences(file: Path) -> dict[str, list[Path]]:
    if not shutil.which("dpkg-query"):
        return {}
    # dpkg may know the file under /lib where the loader found it under /usr/lib.
    pattern = f"*/{file.parent.name}/{file.name}"
    owners = subprocess.run(["dpkg-query", "--search", pattern], text=True, capture_output=True).stdout
    package = owners.partition(":")[0]
    notice = Path("/usr/share/doc", package, "copyright")
    if not package or not notice.exists():
        return {}
    cited = set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text()))
    return {package: [notice, *(text for text in map(Path, cited) if text.exists())]}


def copy_licences(file: Path, folder: Path) -> None:
    file = file.resolve()
    licences = conda_licences(file) or debian_licences(file) or installed_licences(file)
    if not any(licences.values()):
        print(
            f"warning: found no licence text for {file}; add it before you distribute this", file=sys.stderr
        )
    for package, texts in licences.items():
        (folder / package).mkdir(parents=True, exist_ok=True)
        for text in texts:
            shutil.copyfile(text, folder / package / text.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("copy", type=Path)
    parser.add_argument("folder", type=Path, help="receives the libraries and the licences")
    parser.add_argument("--rpath", required=True, help="where the installed copy finds that folder")
    parser.add_argument("--licence-of", type=Path, action="append", default=[], help="another file to credit")
    for tool in ("ldd", "strip"):
        parser.add_argument(f"--{tool}", required=True, help="the one for the file's processor")
    args = parser.parse_args()

    shutil.rmtree(args.folder, ignore_errors=True)
    args.folder.mkdir()
    libraries = libraries_of(args.source, args.ldd)
    copy_privately(args.source, args.copy, args.rpath, args.strip)
    for soname, library in libraries.items():
        copy_privately(library, args.folder / private_name(soname), "$ORIGIN", args.strip)
    for file in (*libraries.values(), *args.licence_of):
        copy_licences(file, args.folder / "licences")


if __name__ == "__main__":
    main()
