"""`meson install` gives a stepleak that works wherever it is put. scripts/test-install covers pip."""

import re
import sys

import pytest

from support.product import BUILD
from support.programs import execute


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    execute("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
    (executable,) = stage.rglob("bin/stepleak")
    return executable.parents[1]


def test_a_linked_executable_tracks_a_job_with_the_installed_shim(prefix, tmp_path):
    link = tmp_path / "stepleak"
    link.symlink_to(prefix / "bin/stepleak")
    job = (sys.executable, "-c", "print(open('/proc/self/maps').read())")
    maps = execute(link, "run", "-o", "dump", "--", *job, cwd=tmp_path).stdout
    assert f"{prefix}/lib/stepleak/libstepleak.so" in maps
    assert list((tmp_path / "dump").glob("*.stepleak"))
    assert (prefix / "include/stepleak/stepleak.h").is_file()


def test_the_private_libunwind_stands_in_for_no_library_of_the_job(prefix):
    folder = prefix / "lib/stepleak"
    for library in (folder / "libstepleak-unwind.so", *folder.glob("unwind/*.so*")):
        names = re.findall(r"\((?:SONAME|NEEDED)\).*\[(.*)\]", execute("readelf", "-d", library).stdout)
        assert library.name in names
        assert all(re.match(r"libstepleak-|libc\.so|ld-linux", name) for name in names), names
    assert f"{folder}/unwind/libstepleak-unwind" in execute("ldd", folder / "libstepleak-unwind.so").stdout
    assert list(folder.glob("unwind/licences/libunwind*/*"))
