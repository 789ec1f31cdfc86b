"""A verdict needs none of the job's libraries, and does not go by the names of their inner functions."""

import shutil

import pytest


@pytest.fixture
def tracked(stepleak, compiled):
    def run(keeper, *arguments, **options):
        folder = stepleak.folder / "libraries"
        folder.mkdir()
        library = shutil.copy(compiled.library("platforms/cache.cpp", f"-DKEEPER={keeper}"), folder)
        program = compiled("platforms/cache.cpp", library)
        return stepleak.run(program, *arguments, **options), folder

    return run


@pytest.mark.parametrize("keeper", ["dnnl::impl", "ideep::utils", "at::native::mkldnn::renamed_again"])
@pytest.mark.parametrize("ending", ["returns", "killed"])
def test_a_known_cache_passes_without_its_library(tracked, keeper, ending):
    run, libraries = tracked(keeper, ending, status=None)
    with_library = run.check(status=0)["findings"]
    shutil.rmtree(libraries)
    (finding,) = run.check(status=0)["findings"]
    assert (finding["excuse"]["kind"], finding["id"]) == ("bounded", with_library[0]["id"])


def test_a_leak_keeps_its_id_and_its_functions_without_its_library(tracked):
    run, libraries = tracked("other")
    (before,) = run.check(status=1)["findings"]
    shutil.rmtree(libraries)
    (after,) = run.check(status=1)["findings"]
    assert after["id"] == before["id"]
    assert "fetch_or_create" in after["sites"][0]["frames"][0]["function"]


@pytest.mark.parametrize(
    ("version", "env", "words"),
    [
        ("2.0.1+cu118", {}, "PyTorch 2.0 lacks the hooks"),
        ("2.17.0a0+git1", {}, "newer than the supported 2.1 to 2.16"),
        ("2.17.0", {"STEPLEAK_ANY_TORCH": "1"}, None),
        ("2.16.3", {}, None),
    ],
)
def test_a_pytorch_outside_the_supported_range_is_not_clean(stepleak, python_for, version, env, words):
    (stepleak.folder / "torch").mkdir()
    (stepleak.folder / "torch/version.py").write_text(f"__version__ = {version!r}")
    code = "import torch.version, ctypes\nfor _ in range(50): ctypes.CDLL(None).stepleak_step()"
    job = (python_for("3.12"), "-c", code)
    gaps = stepleak.run(*job, env=env).check(status=3 if words else 0)["gaps"]
    if words:
        assert words in gaps[0]
        assert words in " ".join(stepleak("doctor", "--", *job, status=3).stdout.split())
