"""The products that `native` makes itself. Sums of small whole numbers are exact."""

import numpy as np
import pytest
from lazytensor.platforms.native.products import vector_bytes
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.runtime import selector

VIEWS = [lambda x: x, lambda x: x.mT.copy().mT, lambda x: x.repeat(2, -1)[..., ::-1, ::2]]


@pytest.fixture(autouse=True)
def native():
    if not vector_bytes(selector.named("native").toolchain.predefined):
        pytest.skip("this CPU's products are left to its BLAS")
    with lt.use_platform("native"):
        yield


def own(tensor):
    assert any("panel" in kernel.source for kernel in lt.plan(tensor).kernels)
    return tensor.numpy()


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_ragged_edges_in_any_layout(dtype):
    rng = np.random.default_rng(0)
    for rows, terms, columns in [(2, 20, 3), (37, 147, 19), (13, 300, 105), (400, 33, 530)]:
        a = rng.integers(-9, 9, (rows, terms)).astype(dtype)
        b = rng.integers(-9, 9, (terms, columns)).astype(dtype)
        for view in VIEWS:
            left, right = (view(lt.asarray(x)) for x in (a, b))
            assert_array_equal(own(-(left @ right)), -(view(a) @ view(b)))


def test_batches_broadcast():
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-9, 9, s).astype("f") for s in [(3, 1, 2, 7, 40), (4, 1, 33, 40)])
    assert_array_equal(own(-(lt.asarray(a) @ lt.asarray(b).mT)), -(a @ b.mT))


def test_offsets_that_move(recorded):
    a = np.random.default_rng(2).integers(-9, 9, (60, 70)).astype("f")
    x = lt.asarray(a)
    for k in range(5):
        left, right = np.s_[k : k + 20, 2 * k : 2 * k + 30], np.s_[3 * k : 3 * k + 30, 5:45]
        assert_array_equal(own(-(x[left] @ x[right])), -(a[left] @ a[right]))


def test_an_infinity_stays_in_its_row():
    a, b = np.ones((8, 40), "f"), np.ones((40, 21), "f")
    a[7, 39] = np.inf
    assert_array_equal(own(-(lt.asarray(a) @ b))[:, 20], [-40] * 7 + [-np.inf])


def test_the_bits_depend_on_no_block(settings):
    a, b = np.random.default_rng(3).random((2, 300, 300), "f")
    settings.threads = 1
    alone = own(-(lt.asarray(a) @ b))
    settings.threads = 4
    assert_array_equal(own(-(lt.asarray(a[:299]) @ b)), alone[:299])
