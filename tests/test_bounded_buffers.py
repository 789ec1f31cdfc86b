"""Buffers of libraries and of the interpreter that are known to stop growing."""

import pytest

from support import scenes
from support.dumpfile import by_site, read_counters
from support.dumpwriter import ProcessWriter, signed
from support.programs import PYTHON_VERSIONS, ROOT

SPARES_JOB = ROOT / "tests/programs/spare_objects.py"


def one_library_site(folder, function, size, status, domain="heap", device=None):
    writer = ProcessWriter()
    site = writer.site(domain, (function, "library.py", 1), ("train", "train.py", 7), device=device)
    scenes.play(writer, {site: scenes.leak(size)})
    (finding,) = scenes.check(writer.end().save(folder), status=status)["findings"]
    return finding


@pytest.mark.parametrize(
    ("function", "size", "buffer"),
    [
        ("cublasLtHSHMatmul", 50_000, "cuBLAS"),
        ("cublasLtMatmulAlgoGetHeuristic", 50_000, "cuBLAS"),
        ("cublasLtMatmul", 5_000_000, None),
        ("cublasLtMatmulDescCreate", 50_000, None),
        ("cublasCreate_v2", 50_000, None),
        ("at::native::run_single_conv", 200_000, "convolution plans"),
        ("at::native::detail::CuFFTParamsLRUCache::lookup", 50_000, "cuFFT"),
    ],
)
def test_only_the_caches_of_gpu_libraries_are_excused(tmp_path, function, size, buffer):
    finding = one_library_site(tmp_path, function, size, status=0 if buffer else 1)
    assert buffer in finding["summary"] if buffer else finding["gating"]


@pytest.mark.parametrize(
    ("domain", "size", "gates"),
    [("cuda", 50_000, False), ("cuda", 5_000_000, True), ("cuda_tensor", 50_000, True)],
)
def test_a_bound_covers_a_caches_device_memory_but_no_tensors(tmp_path, domain, size, gates):
    assert one_library_site(tmp_path, "cublasLtMatmul", size, int(gates), domain, 0)["gating"] == gates


def test_attention_graphs_have_no_bound_and_are_one_finding_without_the_outputs(tmp_path):
    writer = ProcessWriter()
    cudnn, outputs = ("/lib/libcudnn_graph.so.9", 16), ("at::detail::empty_generic", "library.py", 1)
    forward = ("at::native::run_cudnn_SDP_fprop", "library.py", 2), ("train", "train.py", 7)
    backward = ("at::native::run_cudnn_SDP_bprop", "library.py", 3), ("train", "train.py", 8)
    sizes = {(cudnn, *forward): 900_000, (cudnn, *backward): 2_000_000, (outputs, *forward): 5000}
    scenes.play(writer, {writer.site("heap", *stack): scenes.leak(size) for stack, size in sizes.items()})
    graphs, kept = scenes.check(writer.end().save(tmp_path), status=1)["findings"]
    assert (graphs["bytes_per_unit"], graphs["gating"], kept["bytes_per_unit"]) == (2_900_000, True, 5000)
    assert "enable_cudnn_sdp" in graphs["advice"] and graphs["holder"]["kind"] == "native"


@pytest.mark.parametrize(
    ("spare_bytes", "rates"),
    [
        (lambda step: 20_000 * step, {}),
        (lambda step: 12_000 * step, {"gating": 8000}),
        (lambda _step: 500_000, {"gating": 20_000}),
        (lambda step: 20_000 * min(step, 21), {"gating": 10_000}),
    ],
)
def test_only_what_the_spares_gain_comes_off_a_site(tmp_path, spare_bytes, rates):
    writer = ProcessWriter()
    site = scenes.line(writer, 7, "python")
    for step in range(1, 42):
        writer.snapshot({site: (500_000 + 20_000 * step, 200 * step)})
        writer.record("spares", writer.sequence, site, signed(spare_bytes(step)), signed(1))
    findings = scenes.check(writer.end().save(tmp_path), status=int("gating" in rates))["findings"]
    seen = {"gating" if f["gating"] else f["summary"]: f["bytes_per_unit"] for f in findings}
    assert seen == pytest.approx(rates, rel=0.05)


@pytest.mark.parametrize(
    "spare_bytes",
    [lambda step: 300_000 * (step >= 20), lambda step: 30_000 * (step % 13)],
    ids=["jump", "teeth"],
)
def test_spares_that_the_rate_leaves_out_do_not_come_off_it(tmp_path, spare_bytes):
    writer = ProcessWriter()
    site = scenes.line(writer, 7, "python")
    for step in range(1, 101):
        spare = spare_bytes(step)
        writer.snapshot({site: (6000 * step + spare, 40 * step + spare // 150)})
        writer.record("spares", writer.sequence, site, signed(spare), signed(spare // 150))
    assert scenes.gating(scenes.check(writer.end().save(tmp_path), status=1)) == [
        (7, "step", pytest.approx(6000, rel=0.1))
    ]


@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_a_job_that_fills_the_free_lists_is_clean(stepleak, python_for, version):
    findings = stepleak.preload(python_for(version), SPARES_JOB, "fill_free_lists", "0").check(status=0)[
        "findings"
    ]
    assert [f["summary"] for f in findings if f["bytes_per_unit"] > 4096] == []


@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_names_that_only_the_attribute_cache_keeps_are_spares(stepleak, python_for, version):
    run = stepleak.preload(python_for(version), SPARES_JOB, "fill_name_cache", "0")
    run.check("--max-growth", "512B/step", status=0)
    (process,) = run.processes()
    fields = process.payloads("spares")[-1]
    sequence = fields.number()
    spares = by_site(read_counters(fields, process.sites), process.sites)
    (snapshot,) = [snapshot for snapshot in process.snapshots if snapshot.sequence == sequence]
    site, live = max(
        (
            entry
            for entry in snapshot.live.items()
            if any(f.function == "fill_name_cache" for f in entry[0].frames)
        ),
        key=lambda entry: entry[1].blocks,
    )
    assert live.blocks > 20 and spares[site] == live


@pytest.mark.parametrize("exact", [False, True])
def test_tuples_that_are_kept_gate_beside_the_spares_of_their_line(stepleak, python_for, exact):
    run = stepleak.preload(python_for("3.12"), SPARES_JOB, "fill_free_lists", "60", exact=exact)
    (finding,) = [finding for finding in run.check(status=1)["findings"] if finding["gating"]]
    assert finding["holder"]["path"][0] == "__main__.kept"
    assert finding["bytes_per_unit"] == pytest.approx(60 * (136 + 8), rel=0.15)


@pytest.mark.parametrize(("every", "status"), [(20, 0), (2, 1)])
def test_a_few_of_mkls_work_buffers_are_excused_and_many_are_not(tmp_path, every, status):
    writer = ProcessWriter()
    site = writer.site("heap", ("mkl_serv_allocate", "mkl.py", 1), ("train", "train.py", 7))
    scenes.play(writer, {site: lambda step: scenes.leak(200_000)(step // every)})
    (finding,) = scenes.check(writer.end().save(tmp_path), status=status)["findings"]
    assert finding["summary"].startswith("MKL") == (status == 0)


def test_pytorchs_buffers_do_not_gate_while_they_fill(stepleak, python_for):
    run = stepleak.run(python_for("torch-2.14"), ROOT / "tests/programs/filling_buffers.py")
    excused = [finding for finding in run.check(status=0)["findings"] if finding["bytes_per_unit"] > 4096]
    assert {finding["summary"] for finding in excused} == {
        "PyTorch's flight recorder is still filling",
        "oneDNN's cache of CPU kernels is still filling",
    }
