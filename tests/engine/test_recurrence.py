"""Under automatic selection, a long loop over large arrays records itself while that pays."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.engine import planned, recurrence
from lazytensor.engine.costs import EAGER_SIZE
from lazytensor.ops.node import next_serial
from lazytensor.runtime.caches import Cache

START = np.random.default_rng(0).random(EAGER_SIZE + 77, np.float32)


@pytest.fixture(autouse=True)
def sooner(settings, monkeypatch):
    settings.thresholds = {"native": 1e7}
    monkeypatch.setattr(recurrence, "_LEAST_NODES", 128)
    monkeypatch.setattr(planned, "records", Cache(1 << 20))


def looped(step, xp, count):
    """The state after some steps, and how many nodes the last third of them has built."""
    u, w = xp.asarray(START.copy()), xp.asarray(START[::-1].copy())
    serials = []
    for t in range(count):
        serials.append(next_serial())
        u = step(xp, u, w, t)
    return np.array(u), serials[-1] - serials[2 * count // 3]


def in_place(xp, u, w, t):
    u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2]) * xp.sqrt(w)[1:-1]
    return u


def branching(xp, u, w, t):
    v = 0.5 * (xp.roll(u, 1) + u) + w / (t + 3)
    return v if abs(v - u).max() < 9 else u


def with_a_small_array(xp, u, w, t):
    u[:64] = u[:64].reshape(8, 8).T.ravel()
    return u * 0.5 + w


@pytest.mark.parametrize("step", [in_place, branching, with_a_small_array])
def test_a_long_loop_stops_building_nodes(step):
    (found, nodes), (expected, _) = looped(step, lt, 300), looped(step, np, 300)
    assert_array_equal(found, expected)
    assert nodes < 500


def test_a_loop_that_cannot_be_replayed_goes_back_to_nodes():
    def step(xp, u, w, t):
        seen.append(recurrence.recurrence.family is not None)
        return (u * 0.5 + w * 0.25 - u * w * 0.125) * START

    seen = []
    assert_array_equal(looped(step, np, 100)[0], looped(step, lt, 100)[0])
    assert any(seen) and not seen[-1]


def test_a_loop_over_ever_new_lengths_goes_back_to_nodes():
    def step(xp, u, w, t):
        seen.append(recurrence.recurrence.family is not None)
        u[t:] += 0.25 * (w[t:] - u[t:])
        return u

    seen = []
    assert_array_equal(looped(step, np, 300)[0], looped(step, lt, 300)[0])
    assert (True, False) in itertools.pairwise(seen)


def reading(u):
    return sum(float(u[k]) for k in range(3000))


def viewing(u):
    return sum(float(u[::-1][k]) for k in range(3000))


def sweeping(u):
    for k in range(1, 3000):
        u[k] = 0.5 * (u[k - 1] + u[k + 1])
    return np.array(u)


def strictly(u):
    with np.errstate(all="raise"):
        return sweeping(u)


def in_a_thread(u):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(sweeping, u).result()


@pytest.mark.parametrize("later", [reading, viewing, sweeping, strictly, in_a_thread])
def test_a_later_loop_over_elements_is_hot_work(later):
    u, w, expected = lt.asarray(START), lt.asarray(START[::-1]), START.copy()
    for t in range(100):
        in_place(lt, u, w, t), in_place(np, expected, START[::-1], t)
    assert recurrence.recurrence.family is not None
    assert_array_equal(later(u), later(expected))
    first = next_serial()
    assert_array_equal(later(u), later(expected))
    assert next_serial() - first < 100


def test_a_birth_in_a_recorded_loop_is_warned_of_and_found():
    u = lt.asarray(START + 150)
    u[5] = 100.5
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        for _ in range(120):
            u[1:] -= 1 + 0 * u[:-1]
            u += 0 * lt.sqrt(u)
        u.numpy()
    assert recurrence.recurrence.family is not None
    assert ((found := lt.find_nonfinite(u)).op, found.index, found.run) == ("sqrt", (5,), 100)


def test_saved_rows_may_be_evaluated_between_the_steps_of_a_built_passage():
    def probed(xp):
        u, w, saved = xp.asarray(START.copy()), xp.asarray(START[::-1].copy()), []
        for t in range(150):
            saved.append(u[4:12].copy())
            w[1:-1] += 0.1 * w[1:-1]
            w[w > 0.9] = 0.3
            u[t % 8] = w[3]
            u[1:-1] += 0.1 * (w[2:] - w[:-2])
        return np.array(u), np.array(saved)

    for found, expected in zip(probed(lt), probed(np), strict=True):
        assert_array_equal(found, expected)


def test_a_recorded_loop_stays_on_its_kernels_however_it_is_cut(settings):
    settings.thresholds = {}
    u = lt.asarray(START) * 2 + 1
    assert lt.plan(u).platform == "host"
    recurrence.recurrence.family = planned.Record()
    recurrence.recurrence.family.rent = 1e9
    assert lt.plan(u).platform == "native"
