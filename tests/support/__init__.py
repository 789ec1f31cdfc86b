"""Helpers that the end-to-end tests share. conftest.py offers them as fixtures."""

import pytest

pytest.register_assert_rewrite("support.product", "support.programs")
