"""`...` in a path stands for the links of a chain or for the middle of a long way. Their advice differs."""

import sys
from pathlib import Path

import pytest

from support.findings import held_by

JOBS = Path(__file__).parent / "holders"


@pytest.fixture(scope="module")
def report(module_stepleak):
    return module_stepleak.run(sys.executable, "long_paths_job.py", cwd=JOBS).check(status=1)


def test_a_list_at_the_end_of_a_long_path_is_no_chain(report):
    finding = held_by(report, "__main__.far_list")
    assert "..." in finding["holder"]["path"]
    assert "detail" not in finding["holder"]
    assert finding["advice"].startswith("stop adding to ")


def test_a_chain_of_long_links_is_one(report):
    finding = held_by(report, "__main__.chain")
    assert "..." in finding["holder"]["path"]
    assert finding["holder"].get("detail") == "a chain, in which each link keeps the next"
    assert finding["advice"].startswith("cut the chain ")
