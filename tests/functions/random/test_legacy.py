"""`RandomState` and the module's functions give NumPy's numbers."""

import copy
import pickle

import numpy as np
import pytest

import lazytensor as lt

from .test_generator import SHARED_CALLS, assert_same_draws

CALLS = [*SHARED_CALLS, "rand(2, 3)", "randn()", "randn(3)", "randint(9)", "randint(2, 9, 3)"]


@pytest.mark.parametrize("seed", ["7", "xp.arange(3)", "xp.random.PCG64(1)"])
def test_a_random_state_follows_numpys_stream(seed):
    ours, numpys = (xp.random.RandomState(eval(seed, {"xp": xp})) for xp in (lt, np))
    assert_same_draws(ours, numpys, CALLS, lambda rng: rng.get_state(legacy=False))


def test_the_functions_share_numpys_global_state():
    lt.random.seed(lt.asarray(3))
    assert_same_draws(lt.random, np.random.RandomState(3), CALLS, lambda rng: rng.get_state())
    saved = np.random.get_state()
    found = [lt.random.randn(), np.random.randn(), lt.random.ranf()]
    lt.random.set_state(saved)
    assert found == [np.random.randn(), lt.random.randn(), np.random.ranf()]


def test_copies_keep_the_spare_normal():
    ours, numpys = lt.random.RandomState(1), np.random.RandomState(1)
    assert ours.randn() == numpys.randn()
    expected = numpys.randn(3).tolist()
    for rng in (pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours), ours):
        assert rng.randn(3).numpy().tolist() == expected


def test_every_name_can_be_imported_listed_and_pickled():
    names = {}
    exec("from lazytensor.random import *", names)
    assert {*np.random.__all__, "counter_rng"} <= names.keys() & {*dir(lt.random)}
    assert pickle.loads(pickle.dumps(names["rand"])) is lt.random.rand


SOURCES = {
    "generator": lambda xp: xp.random.default_rng(2),
    "state": lambda xp: xp.random.RandomState(2),
    "functions": lambda xp: xp.random.seed(2) or xp.random,
}
POOLS = {
    "vector": lambda xp: xp.arange(9) * 2,
    "matrix": lambda xp: xp.arange(18.0).reshape(6, 3),
    "view": lambda xp: xp.arange(24).reshape(4, 6).T[::-1, 1:],
    "ndarray": lambda xp: np.arange(12).reshape(6, 2),
    "list": lambda xp: list(range(9)),
    "rows": lambda xp: list(xp.arange(12).reshape(6, 2)),
    "words": lambda xp: list("lazytensor"),
    "text": lambda xp: np.array(list("lazytensor")),
    "objects": lambda xp: [{}, None, {1: 2}, 3, "a"],
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("pool", POOLS)
def test_reordering_is_numpys(source, pool):
    def run(xp):
        rng, x = SOURCES[source](xp), POOLS[pool](xp)
        found = [rng.permutation(x), rng.shuffle(x), copy.deepcopy(x)]
        if source == "generator" or np.ndim(x) == 1:
            found += [rng.choice(x), rng.choice(x, 3, replace=False)]
        if source == "generator":
            found += [rng.permuted(x), rng.permuted(x, axis=0)]
        return [np.asarray(each).tolist() for each in (*found, x)]

    assert run(lt) == run(np)


def test_reordering_in_place_writes_through_views_and_spares_earlier_results():
    def run(xp):
        rng, x = xp.random.default_rng(0), xp.arange(24).reshape(4, 6)
        before = x + 0
        rng.shuffle(x[1:], axis=1)
        rng.shuffle(x=x[0])
        assert rng.permuted(x, axis=0, out=x) is x
        return before.tolist(), x.tolist()

    assert run(lt) == run(np)
