"""conftest.py picks the slow tests by their names, which can change."""

import re
import sys

from conftest import SLOW
from support.programs import ROOT, execute


def test_each_pattern_marks_a_test_as_slow():
    listing = ("--collect-only", "--quiet", "-p", "no:cacheprovider", "-m", "slow")
    slow = execute(sys.executable, "-m", "pytest", *listing, cwd=ROOT).stdout
    assert [pattern for pattern in SLOW if not re.search(pattern, slow)] == []
