import json
import shutil
from pathlib import Path

import pytest

from support import dumpfile
from support.findings import held_by
from support.programs import TORCH_RELEASES

JOBS = Path(__file__).parent / "holders"

# What is kept, the kind of its holder, and words that its path must have in this order.
PYTHON_HOLDERS = [
    ("InGlobal", "python", ["__main__.history", "list", "[*]", "InGlobal"]),
    ("UnderDataKey", "python", ["__main__.by_user", "defaultdict", "[*]", "list", "[*]", "UnderDataKey"]),
    ("InClassAttribute", "python", ["__main__.Registry", ".members", "set"]),
    ("InSlot", "python", ["__main__.slotted", "Slotted", ".queue", "deque", "[*]"]),
    ("InAttribute", "python", ["__main__.plain", "Plain", ".outputs", "OrderedDict", "[*]"]),
    ("InClosure", "python", ["__main__.recorder", "variable seen", "list"]),
    ("InCache", "python", ["__main__.lookup", "_lru_cache_wrapper", "key"]),
    ("InExitHandler", "python", ["atexit"]),
    ("InTraceback", "python", ["__main__.errors", "ValueError", "traceback", "frame fail", "variable batch"]),
    ("InThreadLocal", "python", ["__main__.local", "list"]),
    ("InContext", "python", ["a thread's state", "list"]),
    ("InGenerator", "python", ["__main__.producer", "variable produced", "list"]),
    ("InOtherThread", "python", ["serve() in python_job.py", "variable served", "list"]),
    ("InLocal", "python", ["main() in python_job.py", "variable own", "list"]),
    ("InChain", "python", ["__main__.newest", "InChain"]),
    ("InFinalizer", "python", ["weakref.finalize", "._registry", ".args"]),
    ("InCycle", "cycle", ["InCycle", ".callbacks", "list", "method", ".__self__", "InCycle"]),
    ("InNativeCode", "native", ["InNativeCode"]),
    ("LostReference", "lost", ["LostReference"]),
]


def keeping(report, type_name):
    """The one gating finding that gains objects of this type."""
    (finding,) = [f for f in report["findings"] if f["gating"] and gained(f, type_name)]
    return finding


def gained(finding, type_name):
    return [o for o in finding["objects"] if o["type"].endswith("." + type_name) and o["per_unit"] > 0]


def has_in_order(path, words):
    rest = iter(path)
    return all(word in rest for word in words)


@pytest.fixture(scope="module")
def python_run(module_stepleak, every_python, compiled):
    keeper = compiled.library("holders/keeper.c", name="libkeeper.so")
    return module_stepleak.run(every_python, "python_job.py", keeper, cwd=JOBS)


@pytest.fixture(scope="module")
def python_report(python_run):
    return python_run.check(status=1)


@pytest.mark.parametrize(("kept", "kind", "words"), PYTHON_HOLDERS, ids=[row[0] for row in PYTHON_HOLDERS])
def test_each_way_to_keep_an_object_is_one_finding_with_its_path(python_report, kept, kind, words):
    finding = keeping(python_report, kept)
    assert finding["holder"]["kind"] == kind
    assert has_in_order(finding["holder"]["path"], words), finding["holder"]["path"]
    assert gained(finding, kept)[0]["per_unit"] == pytest.approx(1, abs=0.1)
    assert 20_000 <= finding["bytes_per_unit"] <= 22_000


def test_a_second_holder_is_listed(python_report):
    finding = keeping(python_report, "InTwoPlaces")
    assert finding["bytes_per_unit"] <= 22_000
    holder = finding["holder"]
    assert [path[0] for path in (holder["path"], *holder["other_paths"])] == [
        "__main__.first_index",
        "__main__.second_index",
    ]
    assert "other_paths" not in keeping(python_report, "InGlobal")["holder"]


def test_the_next_step_fits_the_holder(python_report):
    assert "cache_clear()" in keeping(python_report, "InCache")["advice"]
    assert "atexit.unregister()" in keeping(python_report, "InExitHandler")["advice"]
    assert "InCycle.callbacks" in keeping(python_report, "InCycle")["advice"]
    assert "method -> .__self__ -> InCycle" in keeping(python_report, "InCycle")["holder"]["detail"]


def test_a_native_holder_names_the_owner_of_the_pointer(python_report):
    detail = keeping(python_report, "InNativeCode")["holder"]["detail"]
    assert "static data of libkeeper.so" in detail
    assert "keeper.c:14 in keep" in detail


def test_a_block_without_an_object_can_be_lost(python_report):
    def is_from_malloc(finding):
        return any(frame["function"] == "lost_block" for frame in finding["sites"][0]["frames"])

    (finding,) = filter(is_from_malloc, python_report["findings"])
    assert finding["holder"]["kind"] == "lost"


def test_one_buffer_that_grows_has_a_holder(python_report):
    assert held_by(python_report, "__main__.log")["holder"]["path"] == ["__main__.log", "bytearray"]


def test_keys_that_are_data_are_not_recorded(python_run):
    assert all(b"confidential" not in file.read_bytes() for file in python_run.dump.iterdir())


def test_why_prints_a_findings_path_and_stacks(stepleak, python_run, python_report):
    text = stepleak("why", python_run.dump, keeping(python_report, "InSlot")["id"]).stdout
    assert "__main__.slotted -> Slotted -> .queue -> deque -> [*] -> InSlot" in text
    assert "in in_slot" in text


BESIDE_A_BUFFER_JOB = """
import ctypes, sys
hard, step = [], ctypes.PyDLL(None).stepleak_step
for _ in range(5):
    epoch = []
    for index in range(40):
        batch = bytes(60_000)
        if index % 8 == 0: hard.append(batch)
        if index % 8 != 0 or sys.argv[1] == "both": epoch.append(batch)
        step()
"""


@pytest.mark.parametrize("holders", ["both", "either"])
def test_a_buffer_that_is_cleared_is_not_blamed_for_a_leak_from_the_same_line(stepleak, python_for, holders):
    report = stepleak.run(python_for("3.12"), "-c", BESIDE_A_BUFFER_JOB, holders).check(status=1)
    assert [f["holder"]["path"][0] for f in report["findings"] if f["gating"]] == ["__main__.hard"]


UNEVEN_RANKS_JOB = """
import ctypes, os, sys
class Layer:
    def __init__(self, size): self.data = bytearray(size)
class Model: pass
kept, names = [], sys.argv[1:]
for _ in range(30):
    kept.append(Model())
    setattr(kept[-1], names[int(os.environ["RANK"])], Layer(50_000))
    ctypes.PyDLL(None).stepleak_step()
"""


@pytest.mark.parametrize("names", [("encoder", "decoder"), ("layers.0", "layers.7")])
def test_ranks_that_keep_different_parts_in_one_container_are_one_finding(stepleak, python_for, names):
    script = 'RANK=0 "$@" && RANK=1 "$@"'
    job = (python_for("3.12"), "-c", UNEVEN_RANKS_JOB, *names)
    report = stepleak.run("sh", "-c", script, "sh", *job, env={"WORLD_SIZE": "2"}).check(status=1)
    finding = held_by(report, "__main__.kept")
    assert finding["ranks"] == [0, 1]
    assert finding["bytes_per_unit"] == pytest.approx(100_000, rel=0.05)


STRAY_POINTER_JOB = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
for function in (library.push, library.record):
    function.restype, function.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
chain, records = None, []
for step in range(40):
    chain = library.push(chain)
    records.append(library.record(chain if step % 8 == 7 else None))
    ctypes.PyDLL(None).stepleak_step()
"""


def test_a_stray_pointer_into_a_chain_does_not_take_it_from_its_holder(stepleak, python_for, compiled):
    library = compiled.library("holders/chains.c", name="libchains.so")
    report = stepleak.run(python_for("3.12"), "-c", STRAY_POINTER_JOB, library).check(status=1)
    assert held_by(report, "__main__.chain")["bytes_per_unit"] == pytest.approx(10_000, rel=0.05)
    assert held_by(report, "__main__.records")["bytes_per_unit"] == pytest.approx(6_000, rel=0.05)


@pytest.fixture(scope="module")
def walks_run(module_stepleak, every_python):
    return module_stepleak.run(every_python, JOBS / "walks_job.py", flags=["--exact"])


def why(stepleak, dump, *arguments):
    (process,) = json.loads(stepleak("why", dump, *arguments, "--format", "json").stdout)["processes"]
    return process


def test_two_walks_find_the_same_objects(stepleak, walks_run):
    second, third = (why(stepleak, walks_run.dump, "--at", f"mark:{name}") for name in ("second", "third"))
    assert (second["graph"], third["graph"]) == ("mark second", "mark third")
    assert second["live"] == third["live"]


def test_objects_that_the_collector_does_not_track_are_counted(stepleak, walks_run):
    before, after = (
        why(stepleak, walks_run.dump, "float", "--at", f"mark:{name}") for name in ("before", "first")
    )
    assert after["live"][0]["count"] - before["live"][0]["count"] == 1000
    assert all(b"secret value" not in file.read_bytes() for file in walks_run.dump.iterdir())


def test_why_groups_a_types_objects_by_path(stepleak, walks_run):
    def groups(*arguments):
        found = why(stepleak, walks_run.dump, "Item", "--at", "mark:local", *arguments)["groups"]
        return [(group["count"], group["holder"]["path"][-3:]) for group in found]

    assert groups()[0] == (1000, ["list", "[*]", "Item"])
    ((count, path),) = groups("--since", "mark:third")
    assert (count, path[1:]) == (1, ["variable item", "Item"])


@pytest.fixture(scope="module")
def small_dump(module_stepleak, python_for):
    return module_stepleak.run(python_for("3.12"), JOBS / "walks_job.py").dump


def test_a_warm_up_past_the_last_graph_changes_neither_holder_nor_id(stepleak, python_for):
    script = """if True:
        import ctypes, os
        kept = []
        for step in range(60):
            kept.append(bytearray(20_000))
            ctypes.PyDLL(None).stepleak_step()
        os._exit(0)
    """
    run = stepleak.preload(python_for("3.12"), "-c", script)
    whole, late = (run.check(*options, status=1)["findings"][0] for options in ([], ["--warm-up", "35steps"]))
    assert late["from"] > 35
    assert (late["id"], late["holder"]) == (whole["id"], whole["holder"])
    assert late["holder"]["path"][0] == "__main__.kept"


def test_a_global_with_no_recorded_name_gets_no_advice_to_empty_its_module(stepleak, python_for):
    script = """if True:
        import ctypes
        globals()["\\u8bb0"] = []
        for step in range(30):
            globals()["\\u8bb0"].append(bytearray(20_000))
            ctypes.PyDLL(None).stepleak_step()
    """
    finding = stepleak.preload(python_for("3.12"), "-c", script).check(status=1)["findings"][0]
    assert finding["advice"].startswith("stop adding to it,")


@pytest.mark.parametrize(
    "data", ["[[] for _ in range(4_100_000)]", "[[[] for _ in range(80)] for _ in range(52_000)]"]
)
def test_holders_are_found_beside_a_data_set_that_is_too_large_for_a_whole_walk(stepleak, python_for, data):
    script = f"""if True:
        import ctypes, gc
        gc.disable()
        data = {data}
        class Registry:
            entries = []
        def train():
            history = []
            for step in range(40):
                Registry.entries.append(bytes(20_000))
                history.append(bytes(30_000))
                ctypes.PyDLL(None).stepleak_step()
        train()
    """
    run = stepleak.preload(python_for("3.12"), "-c", script)
    report = run.check(status=1)
    assert why(stepleak, run.dump)["truncated"]
    paths = [" ".join(finding["holder"]["path"]) for finding in report["findings"] if finding["gating"]]
    assert len(paths) == 2 and "history" in paths[0] and "entries" in paths[1], paths


def test_a_walk_that_fills_up_inside_a_large_dict_ends_in_time(stepleak, python_for):
    script = """if True:
        import collections, ctypes
        item = [1]
        filler = [item] * 7_700_000
        table = collections.defaultdict(list, dict.fromkeys(map(str, range(500_000)), item))
        ctypes.PyDLL(None).stepleak_snapshot(b"full")
    """
    run = stepleak.preload(python_for("3.12"), "-c", script, timeout=60)
    assert why(stepleak, run.dump)["truncated"]


@pytest.mark.parametrize(
    ("word", "detail"),
    [
        ("own", "reached from the static data of libkeeper.so"),
        ("newest", "reached from the static data of libkeeper.so, which may only remember the newest"),
        ("stale", "native memory points to it"),
        ("stale in libc", "native memory points to it"),
    ],
)
def test_one_word_of_static_data_does_not_claim_what_another_library_made(
    stepleak, python_for, compiled, word, detail
):
    script = """if True:
        import ctypes, sys
        process, keeper = ctypes.PyDLL(None), ctypes.PyDLL(sys.argv[1])
        process.malloc.restype = keeper.make.restype = ctypes.c_void_p
        allocate, head = keeper.make if sys.argv[2] == "own" else process.malloc, 0
        for step in range(40):
            block = allocate(20_000)
            if head:
                ctypes.c_size_t.from_address(block).value = ~head
                ctypes.c_size_t.from_address(~head + 8).value = block
            if sys.argv[2] == "stale in libc":
                if step == 3:
                    ctypes.c_size_t.in_dll(process, "optarg").value = block
            elif sys.argv[2] != "stale" or step == 3:
                keeper.see(ctypes.c_void_p(block))
            head, block = ~block, None
            process.stepleak_step()
    """
    keeper = compiled.library("holders/keeper.c", name="libkeeper.so")
    report = stepleak.preload(python_for("3.12"), "-c", script, keeper, word).check(status=1)
    assert report["findings"][0]["holder"]["detail"] == detail


def test_a_graph_that_was_cut_short_is_ignored(stepleak, small_dump, tmp_path):
    dump = shutil.copytree(small_dump, tmp_path / "cut")
    (file,) = dump.glob("*.stepleak")
    (process,) = dumpfile.read_dump(dump)
    part = next(payload for kind, payload in process.records if dumpfile.RECORDS[kind] == "graph")
    data = file.read_bytes()
    file.write_bytes(data[: data.index(part) + len(part)])
    assert "has no object graph" in stepleak("why", dump, "Item", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0123abcd"], "has no finding 0123abcd"),
        (["Item", "--pid", "1"], "has no process 1"),
        (["Item", "--since", "mark:absent"], "absent"),
        (["Item", "--format", "html"], "expected text or json"),
    ],
)
def test_why_says_what_is_wrong(stepleak, small_dump, arguments, message):
    assert message in stepleak("why", small_dump, *arguments, status=2).stderr


DYING_JOB = """
import ctypes
class Item: pass
def train():
    kept = [Item() for _ in range(5)]
    raise MemoryError
import atexit; atexit.register(ctypes.PyDLL(None).stepleak_snapshot, b"dead")
train()
"""


def test_the_frames_of_a_job_that_died_are_not_blamed_on_its_traceback(stepleak, python_for):
    run = stepleak.run(python_for("3.12"), "-c", DYING_JOB, status=1)
    (group,) = why(stepleak, run.dump, "Item")["groups"]
    assert group["holder"]["path"] == ["frame train", "variable kept", "list", "[*]", "Item"]
    assert "detail" not in group["holder"]


@pytest.fixture(scope="module", params=TORCH_RELEASES)
def torch_report(request, module_stepleak, python_for):
    run = module_stepleak.run(
        python_for(request.param), JOBS / "torch_job.py", env={"GLOO_SOCKET_IFNAME": "lo"}
    )
    return run.check(status=1)


def test_a_view_is_said_to_pin_its_storage(torch_report):
    finding = held_by(torch_report, "__main__.rows")
    view = next(o for o in finding["objects"] if o.get("shape") == [128])
    assert (view["dtype"], view["device"], view["per_unit"]) == ("bfloat16", "cpu", 1)
    assert "a view that pins a storage of 25.6 kB" in finding["summary"]
    assert "clone()" in finding["advice"]


@pytest.mark.parametrize("variable", ["total_loss", "predictions"])
def test_a_tensor_is_said_to_pin_its_autograd_graph(torch_report, variable):
    finding = held_by(torch_report, f"__main__.{variable}")
    assert "autograd graph" in finding["summary"]
    assert "detach()" in finding["advice"]


def test_two_autograd_graphs_do_not_share_their_bytes(torch_report):
    for variable, lines in [("total_loss", {28, 29, 30}), ("predictions", {34})]:
        sites = held_by(torch_report, f"__main__.{variable}")["sites"]
        frames = [frame for site in sites for frame in site["frames"]]
        assert {f["line"] for f in frames if f.get("file", "").endswith("torch_job.py")} <= lines


def test_a_dtensor_shows_its_placement_mesh_and_shard(torch_report):
    tensor = held_by(torch_report, "__main__.shards")["objects"][0]
    assert tensor["type"].endswith(".DTensor")
    assert (tensor["shape"], tensor["placement"], tensor["mesh"]) == ([16, 512], "Shard(1)", "1")
    assert tensor["local_bytes"] == 16 * 512 * 4


def test_a_parameter_shows_its_name(torch_report):
    finding = held_by(torch_report, "__main__.copies")
    assert finding["objects"][0]["name"] == "0.weight"
    assert finding["holder"]["path"][-3:] == ["Sequential", ".0.weight", "Parameter"]


def test_a_hook_is_followed_into_its_closure(torch_report):
    finding = held_by(torch_report, "._forward_hooks")
    assert finding["holder"]["path"][-2:] == ["variable activation", "Tensor"]
    assert "remove()" in finding["advice"]


def test_a_tensors_hooks_are_named(torch_report):
    assert held_by(torch_report, "._backward_hooks")["holder"]["path"][0] == "__main__.unused"


ARRAY_JOB = """
import ctypes, numpy
rows, wholes, step = [], [], ctypes.PyDLL(None).stepleak_step
for _ in range(30):
    rows.append(numpy.ones((100, 100))[0])
    wholes.append(numpy.ones((100, 100)))
    step()
"""


def test_a_numpy_view_is_said_to_pin_its_base(stepleak, python_for):
    report = stepleak.run(python_for("torch-2.10"), "-c", ARRAY_JOB).check(status=1)
    assert "view.copy()" in held_by(report, "__main__.rows")["advice"]
    assert "view" not in held_by(report, "__main__.wholes")["summary"]


LEFTOVER_JOB = """
import copyreg, torch
own = torch.nn.Linear(300, 300)
copyreg.dispatch_table["left behind"] = torch.nn.Linear(200, 200)
"""


def test_a_model_that_only_a_library_holds_at_exit_gets_a_note(stepleak, python_for):
    report = stepleak.run(python_for("torch-2.6"), "-c", LEFTOVER_JOB).report()
    (note,) = [note for note in report["notes"] if "only a library" in note]
    assert "1 model (161 kB)" in note
    assert note.endswith("dict -> [*] -> Linear")
    assert report["verdict"] != "leak"


def test_a_cached_model_on_two_ranks_is_one_finding_with_the_shards_size(stepleak, python_for):
    run = stepleak.run(python_for("torch-2.6"), JOBS / "two_rank_export.py", stepleak.folder / "store")
    [finding] = [finding for finding in run.check(status=1)["findings"] if finding["gating"]]
    assert (finding["unit"], finding["ranks"]) == ("trial", [0, 1])
    assert "_get_fqns" in finding["holder"]["path"][0]
    shard = next(entry for entry in finding["objects"] if entry["type"].endswith(".DTensor"))
    assert (shard["placement"], shard["local_bytes"]) == ("Shard(0)", 512 * 1024 * 4)
    assert finding["bytes_per_unit"] == pytest.approx(4 * 1024 * 1024 * 4, rel=0.1)
