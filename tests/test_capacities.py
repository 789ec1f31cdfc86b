"""The bound that an object graph gives a holder, and the look-alikes that must get none."""

from pathlib import Path

import pytest

from support.programs import TORCH_RELEASES

JOBS = Path(__file__).parent / "holders"
ITEM_BYTES = 20_033

# A function of capacity_job.py, its container's capacity, and the items of ITEM_BYTES that it then has.
BOUNDED = [
    ("in_deque", 1000, 1000),
    ("in_lru_cache", 500, 500),
    ("in_queue", 300, 300),
    ("in_async_queue", 400, 400),
    ("in_replay", 2000, 2000),
    ("in_replay_with_dict", 2500, 2500),
    ("in_empty_slots", 600, 600),
    ("in_weighing_cache", 700, 700),
    ("in_dict_subclass", 900, 900),
    ("in_fixed_windows", 800, 800),
    ("full_at_the_end", 120, 120),
    ("with_a_batch_drawn", 800, 800),
    ("with_columns_drawn", 850, 850),
    ("in_episodes", 100, 400),
]
UNBOUNDED = [
    "in_endless_deque",
    "in_endless_cache",
    "in_endless_queue",
    "never_evicted",
    "beside_a_full_buffer",
    "in_no_container_class",
    "under_a_sequence_length",
    "in_growing_items",
    "in_rebuilt_items",
    "in_ever_larger_items",
    "in_ever_more_windows",
    "in_a_list_too",
    "from_a_line_that_also_leaks",
    "in_a_chain",
    "with_a_lost_reference",
]


def holder_of(report, function):
    """The holder of the finding that has most of what this function allocates."""

    def rate_from_function(finding):
        sites = [site for site in finding["sites"] if any(f["function"] == function for f in site["frames"])]
        return sum(site["bytes_per_unit"] for site in sites)

    finding = max(report["findings"], key=rate_from_function)
    assert rate_from_function(finding) > 0
    return finding["holder"]


@pytest.fixture(scope="module")
def containers(module_stepleak, every_python):
    return module_stepleak.run(every_python, JOBS / "capacity_job.py").report()


@pytest.mark.parametrize(("function", "capacity", "items"), BOUNDED, ids=[row[0] for row in BOUNDED])
def test_a_container_that_is_filling_has_its_size_when_full(containers, function, capacity, items):
    assert holder_of(containers, function).get("capacity") == {
        "kind": "container",
        "items": pytest.approx(capacity, abs=1),
        "bytes": pytest.approx(items * ITEM_BYTES, rel=0.03),
    }


def test_a_batch_is_not_taken_for_the_holder_of_what_it_was_drawn_from(containers):
    assert holder_of(containers, "with_columns_drawn")["path"][0] == "__main__.with_columns_drawn_holder"


@pytest.mark.parametrize("function", UNBOUNDED)
def test_a_capacity_that_will_not_stop_the_growth_is_no_bound(containers, function):
    holder = holder_of(containers, function)
    assert holder["kind"] == "python"
    assert "capacity" not in holder


def garbage_holder(stepleak, python, contents, collector, steps=100):
    report = stepleak.run(python, JOBS / "garbage_job.py", contents, collector, steps).report()
    return max(report["findings"], key=lambda finding: finding["bytes_per_unit"])["holder"]


def test_garbage_of_plain_objects_is_bounded_by_the_collectors_thresholds(stepleak, every_python):
    capacity = garbage_holder(stepleak, every_python, "objects", "enabled")["capacity"]
    assert capacity["kind"] == "garbage"
    assert capacity["items"] == 1000 * 12 * 12
    assert 50 <= capacity["bytes"] / capacity["items"] <= 120


def test_classes_are_bounded_though_their_base_lists_them(stepleak, every_python):
    assert garbage_holder(stepleak, every_python, "classes", "enabled")["capacity"]["kind"] == "garbage"


@pytest.mark.parametrize("collector", ["disabled", "zero", "frozen"])
def test_garbage_that_the_collector_will_not_see_has_no_bound(stepleak, every_python, collector):
    holder = garbage_holder(stepleak, every_python, "objects", collector)
    assert holder["kind"] == "cycle"
    assert "capacity" not in holder


@pytest.mark.parametrize("contents", ["buffers", "numbers"])
def test_garbage_whose_size_the_collector_cannot_see_has_no_bound(stepleak, python_for, contents):
    holder = garbage_holder(stepleak, python_for("3.12"), contents, "enabled")
    assert holder["kind"] == "cycle"
    assert "capacity" not in holder


def test_cycles_that_are_kept_until_exit_are_not_garbage(stepleak, python_for):
    assert "capacity" not in garbage_holder(stepleak, python_for("3.12"), "objects", "kept", steps=600)


def timer_holder(stepleak, python, mode):
    report = stepleak.run(python, JOBS / "timer_job.py", mode).report()
    return max(report["findings"], key=lambda finding: finding["bytes_per_unit"])["holder"]


@pytest.mark.parametrize("mode", ["once", "cancelled"])
def test_plain_objects_that_wait_for_a_timer_are_bounded_by_its_delay(stepleak, every_python, mode):
    holder = timer_holder(stepleak, every_python, mode)
    assert "TimerHandle" in holder["path"]
    # At most 100 connections a second wait for 60 seconds, and then for the collector.
    assert holder["capacity"]["kind"] == "garbage"
    assert 300_000 < holder["capacity"]["items"] < 100 * 60 * 220 + 288_000


@pytest.mark.parametrize("mode", ["again", "listed", "buffers"])
def test_a_timer_is_no_bound_for_what_stays_after_it(stepleak, python_for, mode):
    holder = timer_holder(stepleak, python_for("3.12"), mode)
    assert ("__main__.registry" if mode == "listed" else "TimerHandle") in holder["path"]
    assert "capacity" not in holder


@pytest.fixture(scope="module", params=TORCH_RELEASES)
def optimizers(request, module_stepleak, python_for):
    return module_stepleak.run(python_for(request.param), JOBS / "optimizer_job.py").report()


@pytest.mark.parametrize(("function", "tensors"), [("state_at_first_use", 2), ("gradients_at_first_use", 1)])
def test_what_is_made_at_a_parameters_first_use_is_bounded_by_their_number(optimizers, function, tensors):
    assert holder_of(optimizers, function).get("capacity") == {
        "kind": "optimizer_state",
        "items": 200,
        "bytes": pytest.approx(200 * tensors * 128 * 64 * 4, rel=0.05),
    }


def test_a_cache_that_keeps_a_model_in_each_trial_has_room_for_many(stepleak, python_for):
    report = stepleak.run(python_for("torch-2.14"), JOBS / "cached_models_job.py").report()
    assert holder_of(report, "train").get("capacity") == {
        "kind": "container",
        "items": 128,
        "bytes": pytest.approx(128 * 2 * 512 * 512 * 4, rel=0.05),
    }


@pytest.mark.parametrize(
    "function",
    ["state_of_new_parameters", "add_parameters", "state_that_grows", "state_of_replaced_parameters"],
)
def test_an_optimizer_that_keeps_gaining_has_no_bound(optimizers, function):
    holder = holder_of(optimizers, function)
    assert holder["kind"] == "python"
    assert "capacity" not in holder
