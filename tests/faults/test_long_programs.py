"""Short runs of the long programs, whose growth is counted rather than timed."""

import gc
import sys
import tracemalloc

import pytest

import lazytensor as lt
from lazytensor.compiler.plan import structure
from lazytensor.engine import planned
from lazytensor.runtime.caches import Cache
from lazytensor.transforms.passages import trie

from . import long_programs


def cost(program, length):
    """The Python calls that a run makes, and the most memory that it holds."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        program(length)
        return calls, tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "length"), [("chain", 3000), ("loop", 101), ("accumulate", 30)])
def test_three_times_the_length_takes_three_times_the_work_in_the_same_memory(
    settings, name, length
):
    settings.platform, settings.history_limit = "host", 0
    (calls, peak), (more_calls, later_peak) = (
        cost(long_programs.PROGRAMS[name], n) for n in (length, 3 * length)
    )
    assert more_calls < 3.5 * calls
    assert later_peak < 1.3 * peak + 1e6


@pytest.mark.parametrize("name", ["host", "native"])
def test_a_concat_takes_work_in_proportion(name):
    with lt.use_platform(name):
        long_programs.concat(50)
        (calls, _), (more_calls, _) = (cost(long_programs.concat, n) for n in (100, 300))
    assert more_calls < 3.5 * calls


def test_changing_shapes_and_scalars_leave_nothing_behind(platform, settings, monkeypatch):
    settings.history_limit = 1 << 16
    monkeypatch.setattr(planned, "records", type(planned.records)(600))
    monkeypatch.setattr(structure, "_kinds", Cache(600))
    monkeypatch.setattr(trie, "_MOST_KNOWN", 50)
    monkeypatch.setattr(platform, "_groups", Cache(20), raising=False)

    def objects_after(steps):
        for step in steps:
            long_programs.evaluation(step)
        gc.collect()
        return sys.getallocatedblocks()

    before = objects_after(range(0, 1000, 5))
    compiles = lt.stats().compiles
    assert objects_after(range(1000, 3000, 10)) - before < 1500
    assert lt.stats().compiles - compiles <= 4
