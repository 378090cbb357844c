"""Kernels that `native` runs in one call, once a plan has come back a few times."""

import numpy as np
import pytest
from lazytensor.platforms.native import relays
from numpy.testing import assert_array_equal

import lazytensor as lt

FIELD = np.random.default_rng(0).integers(-9, 9, (600, 500)).astype(float)


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    made, share = [], relays.share
    monkeypatch.setattr(relays, "share", lambda *args: made.append(share(*args)))
    with lt.use_platform("native"):
        yield made


def centred(x, scale):
    x = x * scale - x.sum(0)
    return x.T - x.max(1)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_each_call_has_its_own_arrays_and_scalars(threads, settings, calls):
    settings.threads, fast = threads, lt.jit(centred)
    found = [fast(lt.asarray(FIELD + k), float(k)) for k in range(8)]
    for k, each in enumerate(found):
        assert_array_equal(each, centred(FIELD + k, k))
    assert len(calls) >= 3


def test_threads_may_run_one_relay_at_once(in_four_threads):
    fast = lt.jit(centred)

    def work(number):
        for k in range(number, 24, 4):
            assert_array_equal(fast(lt.asarray(FIELD + k), float(k)), centred(FIELD + k, k))

    in_four_threads(work)


def test_a_warning_names_its_op(calls):
    fast = lt.jit(lambda x: lt.sqrt(centred(x, 0.0) ** 2 - x[0, 0] * 1e30))
    for _ in range(6):
        fast(lt.asarray(-abs(FIELD))).numpy()
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        assert np.isnan(fast(lt.asarray(abs(FIELD) + 1)).numpy()).all()
    assert calls
