import importlib
import re
import shutil

import pytest

from support import cuda, product, programs

# Patterns for the ids of the tests that `scripts/test` leaves to --slow. test_workloads.py marks its own.
NEED_LARGE_TOOLS = (
    r"test_fuzz\.py",  # Clang, and a second build of the analyzer.
    r"test_html\.py",  # Chromium.
    r"test_trace_processor\.py",  # Chromium.
    r"test_pprof_",  # Go.
    r"test_promtool_",
    r"test_clusters\.py",  # Open MPI and iproute2.
)
SLOW = (
    *NEED_LARGE_TOOLS,
    # Interpreters that would be fetched for these alone.
    r"[\[-]3\.1[134]\b",
    r"test_pythons_own_mimalloc_",
    r"torch-2\.(1|6|16)\b",
    r"test_a_model_that_only_a_library_holds_",
    r"test_a_cached_model_on_two_ranks_",
    r"test_cached_sharded_model_",
    r"test_a_model_that_the_users_handler_holds_at_",
    r"test_other_trainers",
    # Each takes 10 seconds or more, and a quicker test covers most of it.
    r"test_it_finds_what_a_preloaded_run_does\[classifier",
    r"test_parts_agree_with_pytorchs",
    r"test_exact_mode_gives_the_dtensor",
    r"test_a_rerun_with_moved_lines",
    r"test_it_gives_up_where_no_safe_point_comes",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for marker, patterns in (("slow", SLOW), ("large_tools", NEED_LARGE_TOOLS)):
            if any(re.search(pattern, item.nodeid) for pattern in patterns):
                item.add_marker(marker)


@pytest.fixture
def stepleak(tmp_path):
    """`stepleak("report", dump)` runs a command; `.run(*job)` and `.preload(*job)` track a job."""
    return product.Stepleak(tmp_path)


@pytest.fixture(scope="module")
def module_stepleak(tmp_path_factory):
    """The same, for a module's fixture that runs one job for several tests."""
    return product.Stepleak(tmp_path_factory.mktemp("module"))


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("neither chromium nor google-chrome is installed")
    with importlib.import_module("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def shim():
    return product.SHIM


@pytest.fixture(scope="session")
def own_mounts(tmp_path_factory):
    """Put in front of a command, it lets that mount what no other process sees."""
    prefix = ("unshare", "--user", "--map-root-user", "--mount")
    trial = (*prefix, "mount", "-t", "tmpfs", "none", tmp_path_factory.mktemp("mount"))
    if programs.execute(*trial, status=None).returncode != 0:
        pytest.skip("this machine allows no private mounts")
    return prefix


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """`compiled("programs/threads.cpp", "-O2")` gives a program, and `.library(...)` a shared library."""
    return programs.Compiler(tmp_path_factory.mktemp("compiled"))


@pytest.fixture(scope="session")
def python_for():
    """`python_for("torch-2.10")` or `python_for("3.14")` gives that interpreter."""
    return programs.python_for


@pytest.fixture(scope="session", params=programs.PYTHON_VERSIONS)
def every_python(request):
    """Repeats the test on each supported CPython."""
    return programs.python_for(request.param)


@pytest.fixture(scope="session")
def fake_gpu(compiled):
    """`.env` puts the fake libraries on a job's path, and `.job(NAME)` is a command of cuda/fake_jobs.py."""
    return cuda.FakeGpu(compiled)
