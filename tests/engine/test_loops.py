"""No loop costs much more than computing everything once, or keeps alive what NumPy would free."""

import sys
import tracemalloc

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.engine import evaluation, policy
from lazytensor.runtime import pool
from lazytensor.runtime.counters import counters

from . import crowds, loop_cases
from .random_loops import BOUNDS, Loop

# The elements that NumPy's calls read or make in each case, and the megabytes that it holds.
NUMPYS = {
    "watch_one_cell": (300 * 8 * 300**2, 4),
    "rows_of_a_standardised_table": (9 * 3000 * 500, 36),
    "power_iteration_on_a_kernel": ((3 * 20 + 3 + 2 * 80) * 1200**2, 231),
    "log_one_element_a_step": (600 * 5 * 300_000, 10),
    "mean_of_each_batch": (300 * 2 * 2**19, 4),
    "many_arrays_updated_in_place": (1000 * 16 * 40_000, 320),
    "a_score_equals_itself": (20 * 2 * 2000 * 100, 2),
    "the_largest_is_somewhere": (60 * (3 * 16 + 3) * 500**2, 36),
}


def peak_bytes(program, *arguments):
    pool.host_pool.clear()
    tracemalloc.start()
    try:
        return program(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", NUMPYS)
def test_a_sample_loop_gives_numpys_values_for_numpys_work(settings, name):
    # History may take a share of this, which by default depends on the machine.
    settings.memory_limit = "12GB"
    case, (elements, megabytes) = getattr(loop_cases, name), NUMPYS[name]
    before = counters.operations
    found, peak = peak_bytes(lambda: np.array(case(lt)))
    assert counters.operations - before < 4 * elements
    assert peak < (megabytes + 200) * 1e6
    np.testing.assert_allclose(found, case(np), rtol=1e-9)


def test_a_state_that_grows_is_not_computed_from_its_start_at_every_step():
    def peaks(xp):
        x, new = xp.asarray(np.arange(600_000.0)), xp.asarray(np.ones(50))
        return [float((x := xp.concatenate([x, new]) * 0.5 + 1).max()) for _ in range(60)]

    before = counters.operations
    assert peaks(lt) == peaks(np)
    assert counters.operations - before < 4 * (60 * 4 * 600_000)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 300))]
)
def test_a_random_loop_keeps_within_bounds(settings, seed):
    loop = Loop(seed)
    found = loop.check()
    assert all(found[name] <= bound for name, bound in BOUNDS.items()), (loop, found)


def cost(program, count):
    """The element-operations of a run, and its calls."""
    before, calls = counters.operations, []
    sys.setprofile(lambda *event: calls.append(None))
    try:
        program(count)
    finally:
        sys.setprofile(None)
    return np.array([counters.operations - before, len(calls)])


@pytest.mark.parametrize("program", crowds.PROGRAMS)
def test_ten_times_the_tensors_cost_at_most_twelve_times_the_work(settings, program):
    settings.platform = "host"
    partly_hot = cost(program, 300)
    # A threshold this low keeps every pass recorded.
    settings.thresholds = {"native": 0}
    most = 12 * cost(program, 30)
    assert (cost(program, 300) <= most).all() and (partly_hot <= most).all()


def test_batches_from_another_thread_are_not_kept(settings, monkeypatch):
    settings.history_limit, settings.platform, settings.thresholds = 0, "host", {"native": 0}
    monkeypatch.setattr(policy, "BACKLOG_BYTES", 1 << 20)
    monkeypatch.setattr(evaluation, "_backlog", policy.Backlog())
    assert peak_bytes(crowds.batches_from_another_thread, 100)[1] < 25 * crowds.SIZE * 8


def test_a_loop_stores_no_temporary_and_rebinds_its_state_in_place(recorded, settings):
    settings.history_limit = 0

    def run(xp, steps):
        p, r = xp.asarray(np.arange(2**18) % 5), xp.asarray(np.arange(2**18) % 3)
        for _ in range(steps):
            allocated = counters.allocated_bytes
            p = (p + r) % 7
            twice = 2 * p
            r = (r + twice) % 11
            assert int(r.sum())
        return counters.allocated_bytes - allocated, twice

    with lt.use_platform("native"):
        allocated, twice = run(lt, 6)
        assert allocated == 0
        np.testing.assert_array_equal(twice, run(np, 6)[1])
