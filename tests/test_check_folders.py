"""The lint step that keeps includes going one way."""

import sys

import pytest

from support.programs import ROOT, execute

SOUND = {
    "folders.txt": "base  utilities\nrun  processes and steps\noutput  every sentence\n",
    "base/text.hpp": "#include <string>\n#include <sys/stat.h>\n",
    "run/dump.hpp": '#include "base/text.hpp"\n',
    "run/inner/steps.cpp": '#include "../dump.hpp"\n#include "../../base/text.hpp"\n#include "made.hpp"\n',
    "output/words.hpp": '#include "run/dump.hpp"\n',
    "main.hpp": '#include "output/words.hpp"\n',
    "scripts/job.py": "",
}


@pytest.fixture
def problems(tmp_path):
    def check(changes, status):
        for name, text in (SOUND | changes).items():
            file = tmp_path / "tree" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        command = sys.executable, ROOT / "scripts/check_folders.py", "tree"
        return execute(*command, cwd=tmp_path, status=status).stdout.splitlines()

    return check


def test_includes_of_earlier_folders_pass(problems):
    assert problems({}, status=0) == []


@pytest.mark.parametrize(
    "header", ['"output/words.hpp"', "<output/words.hpp>", '"../../output/words.hpp"', '"main.hpp"']
)
def test_an_include_of_a_later_folder_fails(problems, header):
    assert problems({"run/inner/steps.cpp": f"\n#include {header}\n"}, status=1) == [
        f"tree/run/inner/steps.cpp:2: {header[1:-1]} comes after run in folders.txt"
    ]


def test_an_unlisted_folder_fails(problems):
    assert problems({"extra/deep/more.cpp": ""}, status=1) == ["tree/folders.txt: extra is not listed"]


def test_a_listed_folder_that_is_gone_fails(problems):
    listing = SOUND["folders.txt"] + "gone  nothing\n"
    assert problems({"folders.txt": listing}, status=1) == ["tree/folders.txt: there is no folder gone"]
