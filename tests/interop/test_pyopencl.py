"""A PyOpenCL array stays in its own context."""

import numpy as np
import pytest

import lazytensor as lt

cl = pytest.importorskip("pyopencl")
arrays = pytest.importorskip("pyopencl.array")

VALUES = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(cl.Context([lt.runtime.selector.named("opencl").handle]))


@pytest.fixture(autouse=True)
def automatic():
    with lt.use_platform("auto"):
        yield


@pytest.mark.parametrize("copy", [None, False])
def test_work_follows_the_array_with_no_transfer(queue, copy):
    before = lt.stats().transferred_bytes
    x, y = (lt.asarray(arrays.to_device(queue, VALUES), copy=copy) for _ in range(2))
    buffer = (x * y + 1).enqueue()
    assert buffer.platform.queue.context == queue.context
    assert buffer.platform.device == "opencl:0"
    assert lt.stats().transferred_bytes == before
    np.testing.assert_array_equal(buffer.numpy(), VALUES * VALUES + 1)


@pytest.mark.parametrize("key", [np.s_[1:], np.s_[::-1, 1::2], np.s_[:0], np.s_[2, 3]], ids=str)
def test_a_snapshot_keeps_the_values_of_any_view(queue, key):
    array = arrays.to_device(queue, VALUES)
    x = lt.asarray(array[key])
    array.set(np.zeros_like(VALUES))
    np.testing.assert_array_equal(x.enqueue("host").numpy(), VALUES[key], strict=True)


def test_a_borrowed_array_is_shared_but_never_written(queue):
    array = arrays.to_device(queue, np.ones(1 << 16, np.float32))
    x = lt.asarray(array, copy=False)
    assert x.enqueue()._data.block is array.base_data
    x += 1
    np.testing.assert_array_equal(x.numpy(), 2)
    np.testing.assert_array_equal(array.get(), 1)


def test_a_transposed_array_is_borrowed_and_an_offset_one_is_refused(queue):
    array = arrays.to_device(queue, VALUES)
    np.testing.assert_array_equal(lt.asarray(array.T, copy=False).enqueue("host").numpy(), VALUES.T)
    with pytest.raises(ValueError, match="starts inside its buffer"):
        lt.asarray(array[1:], copy=False)


def test_arrays_from_two_contexts_mix(queue):
    other = cl.CommandQueue(cl.Context([queue.device]))
    x, y = (lt.asarray(arrays.to_device(each, VALUES)) for each in (queue, other))
    np.testing.assert_array_equal((x * y + 1).numpy(), VALUES * VALUES + 1)
