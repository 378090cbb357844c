"""Host memory that is pinned for CUDA: against a stand-in for the driver, then on a GPU."""

import os

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import pool, selector
from tests.conftest import using
from tests.faults.processes import run

cupy = pytest.importorskip("cupy")
pinning = pytest.importorskip("lazytensor.platforms.cuda.pinning")
SIZE = 3 << 20


@pytest.fixture
def pinned(monkeypatch):
    """The size of each range that the driver has been asked to pin, by its address."""
    ranges = {}
    pinning._unpin_all()
    pool.host_pool.clear()
    monkeypatch.setattr(
        pinning.runtime, "hostRegister", lambda at, size, flags: ranges.update({at: size})
    )
    monkeypatch.setattr(pinning.runtime, "hostUnregister", ranges.pop)
    yield ranges
    pool.host_pool.clear()
    assert not ranges


def fresh():
    return pool.empty((SIZE,), np.dtype(np.uint8))


def is_direct(array):
    made = []
    said = pinning.if_pinned(array, selector.named("host"), lambda: made.append(None))
    assert len(made) == said
    return said


def test_a_block_is_pinned_once_that_is_repaid_and_until_it_is_freed(pinned):
    assert [is_direct(fresh()[8:].view(np.float32)) for _ in range(6)] == [False] * 3 + [True] * 3
    array = fresh()
    [(start, size)] = pinned.items()
    assert start <= array.ctypes.data <= start + size - SIZE
    pool.host_pool.clear()
    assert pinned
    del array
    pool.host_pool.clear()
    assert not pinned


def test_kept_results_and_the_users_arrays_are_not_pinned(pinned):
    assert not any(map(is_direct, [fresh() for _ in range(6)] + [np.empty(SIZE, np.uint8)] * 6))
    assert not pinned


def test_no_more_is_pinned_than_the_pool_may_hold(pinned, settings):
    settings.memory_limit = 10 * SIZE
    arrays = [fresh() for _ in range(4)]
    assert [any(map(is_direct, [array] * 5)) for array in arrays] == [True, True, False, False]


def test_a_block_that_the_driver_refuses_is_left_to_staging(pinned, monkeypatch):
    def refuse(*arguments):
        raise pinning.runtime.CUDARuntimeError(2)

    monkeypatch.setattr(pinning.runtime, "hostRegister", refuse)
    assert not any(is_direct(fresh()) for _ in range(6))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_nothing_is_pinned_across_a_fork(pinned):
    assert any(is_direct(fresh()) for _ in range(4))
    if not (child := os.fork()):
        os._exit(len(pinned))
    assert os.waitpid(child, 0)[1] == 0
    assert not pinned
    assert any(is_direct(fresh()) for _ in range(4))


@pytest.fixture
def cuda():
    yield from using("cuda")


@pytest.mark.parametrize("size", [30_011, 3_000_017])
def test_a_loop_of_transfers_keeps_its_values(cuda, size):
    values, kinds = np.arange(size, dtype=np.float32), []
    for step in range(24):
        found = (lt.asarray(values + step) * 2).numpy()
        np.testing.assert_array_equal(found, (values + step) * 2)
        kinds.append(cupy.cuda.runtime.pointerGetAttributes(found.ctypes.data).type)
    assert cupy.cuda.runtime.memoryTypeHost in kinds


def test_both_sides_of_a_fork_see_the_right_downloads(cuda):
    run(
        """
        import os

        x = lt.asarray(np.ones(2**21, np.float32))
        for step in range(40):
            found = (x + step).enqueue("cuda").numpy()
            if step % 10 == 9:
                if not (child := os.fork()):
                    os._exit(int((found != step + 1).any()))
                assert os.waitpid(child, 0)[1] == 0
            assert (found == step + 1).all()
            assert ((x - step).enqueue("native").numpy() == 1 - step).all()
    """,
        PYTHONWARNINGS="ignore",
    )
