"""Python stacks and small objects, on every supported CPython."""

import sys
from pathlib import Path

import pytest

JOB = Path(__file__).with_name("python_frames_job.py")
LINES = JOB.read_text(encoding="utf-8").splitlines()


def line_of(ending):
    return next(number for number, line in enumerate(LINES, 1) if line.endswith(ending))


@pytest.fixture(scope="module")
def process(module_stepleak, every_python):
    return module_stepleak.preload(every_python, JOB, exact=True).processes()[0]


def frames_of(process, size, blocks=1):
    [site] = [site for site, live in process.mark("kept").live.items() if live == (size * blocks, blocks)]
    return site.frames


def python_frames_of(process, size, blocks=1):
    frames = frames_of(process, size, blocks)
    return [(frame.function, frame.line) for frame in frames if frame.kind == "python"]


def test_names_and_lines_are_read_without_the_gil(process):
    assert python_frames_of(process, 70_001) == [
        ("größe_測定", line_of("# 70001")),
        ("<module>", LINES.index("größe_測定()") + 1),
    ]
    assert python_frames_of(process, 70_002)[0] == ("generate", line_of("70_002,") - 1)
    assert python_frames_of(process, 70_005)[0] == ("on_thread", line_of("# 70005"))


def test_native_frames_stand_between_the_python_frames_that_they_join(process):
    names = [frame.function or Path(frame.file).name for frame in frames_of(process, 70_003)]
    assert names.index("compare") < names.index("libc.so.6") < names.index("sort") < names.index("<module>")
    assert names.index("sort") + 1 == names.index("<module>")
    assert not any(
        name.startswith(("python", "libpython", "libstepleak")) for name in names[: names.index("<module>")]
    )


def test_a_deep_stack_keeps_its_inner_frames_and_says_that_it_is_cut(process):
    assert python_frames_of(process, 70_004)[:200] == [("recurse", line_of("# 70004"))] * 200
    assert "omitted" in [frame.kind for frame in frames_of(process, 70_004)]


def test_a_native_thread_is_charged_to_the_line_that_started_it(process):
    assert "started_by" in [frame.kind for frame in frames_of(process, 70_006)]
    assert python_frames_of(process, 70_006)[0] == ("start_native_thread", line_of("# 70006"))


def test_repeated_stacks_that_differ_only_in_an_outer_line_stay_apart(process):
    for size in (72_001, 72_002):
        assert python_frames_of(process, size, 5)[1] == ("<module>", line_of(f"# {size}"))


def test_code_at_a_reused_address_gets_its_own_name(process):
    for number in range(20):
        frame = next(frame for frame in frames_of(process, 71_000 + number, 4) if frame.kind == "python")
        assert (frame.file, frame.line) == (f"made{number}.py", number + 1)


@pytest.mark.parametrize(("label", "length"), [("# small", 300), ("# large", 3000)])
def test_objects_in_pools_and_from_malloc_are_counted_once(process, label, length):
    def made_there(site):
        return site.frames and site.frames[0][1:] == ("make", str(JOB), line_of(label))

    kept = process.mark("kept")
    assert kept.total(where=made_there) == kept.total("python", made_there)
    assert kept.total("python", made_there) == (10 * sys.getsizeof(bytes(length)), 10)
    assert process.mark("freed").total(where=made_there) == (0, 0)


def test_tracking_goes_on_after_tracemalloc_has_removed_the_hooks(stepleak, every_python):
    job = (
        "import ctypes, tracemalloc\n"
        "mark = ctypes.PyDLL(None).stepleak_mark\n"
        "early = [b'e' * n for n in [200] * 1000]\n"
        "tracemalloc.stop(); del early; mark(b'stopped')\n"
        "late = [b'l' * n for n in [200] * 1000]\n"
        "mark(b'kept')\n"
    )
    [process] = stepleak.preload(every_python, "-X", "tracemalloc", "-c", job, exact=True).processes()

    def blocks_from(line):
        return (
            process.mark("kept")
            .total("python", lambda site: site.frames and site.frames[0][2:] == line)
            .blocks
        )

    assert blocks_from(("<string>", 3)) <= 5
    assert blocks_from(("<string>", 5)) == pytest.approx(1000, abs=5)
