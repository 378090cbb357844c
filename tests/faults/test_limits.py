"""A request past a limit is refused before anything is allocated, with the way out."""

import tracemalloc

import numpy as np
import pytest

import lazytensor as lt

MILLION = 10**6


@pytest.fixture
def nothing_allocated():
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 32 << 20


def vast():
    return lt.ones((MILLION, MILLION))


TOO_MANY = {
    "ones": lambda: lt.ones((2**32, 2**32)),
    "empty": lambda: lt.empty((2**40, 2**40, 2**40)),
    "arange": lambda: lt.arange(2**63 - 1),
    "broadcast_to": lambda: lt.broadcast_to(lt.ones(1), (2**32, 2**32)) + 1,
    "outer": lambda: lt.ones((2**32, 1)) * lt.ones(2**32),
    "concat": lambda: lt.concat([lt.ones(2**62)] * 2),
    "matmul": lambda: lt.ones((2**32, 1)) @ lt.ones((1, 2**32)),
    "repeat": lambda: lt.repeat(lt.ones(2**40), 2**40),
    "tile": lambda: lt.tile(lt.ones(2**40), 2**40),
    "pad": lambda: lt.pad(lt.ones((2, 2)), 2**32),
    "random": lambda: lt.random.default_rng(0).random((2**32, 2**32)),
    "rank": lambda: lt.ones((1,) * 33),
    "rank from NumPy": lambda: lt.asarray(np.ones((1,) * 33)),
    "rank by a view": lambda: lt.ones((1,) * 32)[None],
    "rank by a reshape": lambda: lt.ones(1).reshape((1,) * 33),
    "size by a view": lambda: lt.broadcast_to(lt.ones(1), (2**32, 2**32)),
}


@pytest.mark.parametrize("case", TOO_MANY)
def test_shapes_past_the_limits(nothing_allocated, case):
    with pytest.raises(ValueError, match=r"at most 32 axes and 2\*\*62 elements"):
        TOO_MANY[case]()


UNSTORABLE = {
    "numpy": lambda: vast().numpy(),
    "enqueue": lambda: (vast() + 1).enqueue(),
    "array": lambda: np.array(vast()),
    "tolist": lambda: vast().tolist(),
    "view": lambda: vast().T[::2].numpy(),
    "stored view": lambda: (
        lt.broadcast_to(lt.asarray(np.ones(1)), (MILLION, MILLION)).copy().numpy()
    ),
    "dlpack": lambda: np.from_dlpack(vast()),
    "mask": lambda: vast()[vast() > 0],
    "fallback": lambda: np.trim_zeros(vast()),
    "sort": lambda: lt.sort(vast(), axis=None)[:1].numpy(),
    "read of a sort": lambda: lt.sort(lt.arange(MILLION**2) % 7).read_value(0),
    "read of a scan": lambda: lt.cumsum(lt.arange(MILLION**2)).read_value(-1),
    "jit": lambda: lt.jit(lambda x: x + 1)(vast()).numpy(),
}


@pytest.mark.parametrize("case", UNSTORABLE)
def test_results_past_memory(nothing_allocated, case):
    with pytest.raises(MemoryError, match=r"(?s)needs \d.*[Ss]lice"):
        UNSTORABLE[case]()


def test_every_platform_refuses_alike(platform, nothing_allocated):
    with pytest.raises(
        MemoryError, match=r"float64 result of shape \(1000000, 1000000\) needs 7.3 TiB"
    ):
        vast().numpy()


def test_the_limits_themselves_work(platform):
    deep = lt.asarray(np.arange(4).reshape((2, 2) + (1,) * 30))
    assert (deep + deep.T).sum(0).numpy().ravel().tolist() == (
        np.array(deep) + np.array(deep).T
    ).sum(0).ravel().tolist()
    assert deep[[1, 0]].cumsum(1).read_value(3) == 1
    wide = lt.arange(2**62).reshape(2**31, 2**31).T
    assert wide.read_value((-1, -2)) == 2**62 - 2**31 - 1
    assert (wide[-1, -2:] + 1).numpy().tolist() == [2**62 - 2**31, 2**62]


@pytest.mark.parametrize("name", ["auto", "native"])
def test_a_list_that_holds_itself_is_an_error_in_any_pass(name):
    x, endless = lt.asarray([1.0, 2.0]), []
    endless.append(endless)
    with lt.use_platform(name), pytest.raises((RecursionError, ValueError)):
        for k in range(40):
            lt.concatenate([x, endless if k == 39 else x])
    assert k == 39
