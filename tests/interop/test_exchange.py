"""DLPack on the host: who shares memory with whom, and who sees a write."""

import gc

import ml_dtypes
import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime.types import DTYPES

pytestmark = pytest.mark.parametrize("platform", ["host"], indirect=True)
sizes = pytest.mark.parametrize("size", [6, 1 << 16])

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "rows": lambda x: x[1:],
    "gaps": lambda x: x[:, 1:, ::2],
    "new axis": lambda x: x[1, None],
    "reshaped": lambda x: x[1:].reshape(-1, 2)[1:],
    "one element": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[2:, :0],
}
COPIED = {
    "negative stride": lambda x: x[::-1],
    "read-only": lambda x: lt.broadcast_to(x, (2, *x.shape)),
    "another dtype": lambda x: x.view(np.int64),
}


@pytest.fixture(autouse=True)
def on_the_host(platform):
    """A GPU that automatic selection might choose has tests of its own."""


def cube():
    return np.arange(24.0).reshape(2, 3, 4)


def address(tensor):
    return tensor.numpy().ctypes.data


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_goes_both_ways(dtype):
    array = cube().astype(dtype)
    back = np.from_dlpack(lt.from_dlpack(array))
    np.testing.assert_array_equal(back, array, strict=True)
    assert np.shares_memory(back, array)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_write_into_an_exported_view_shows_in_its_base(view):
    x, expected = lt.asarray(cube()) + 1, cube() + 1
    exported = np.from_dlpack(view(x), copy=False)
    np.testing.assert_array_equal(exported, view(expected), strict=True)
    exported[...] = view(expected)[...] = -1
    np.testing.assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize("reason", COPIED)
def test_views_that_consumers_mishandle_are_copied(reason):
    x = lt.asarray(cube())
    view = COPIED[reason](x)
    exported = np.from_dlpack(view)
    np.testing.assert_array_equal(exported, view.numpy(), strict=True)
    exported[...] = 0
    np.testing.assert_array_equal(x.numpy(), cube())
    assert view.any()
    with pytest.raises(BufferError, match=reason):
        np.from_dlpack(view, copy=False)


@sizes
def test_an_export_is_the_tensors_own_memory(size):
    x = lt.arange(size) * 2
    before = address(x)
    first = np.from_dlpack(x)
    assert first.ctypes.data == np.from_dlpack(x).ctypes.data == before


@sizes
def test_a_copy_is_the_consumers_alone(size):
    x = lt.arange(size) * 2
    np.from_dlpack(x, copy=True)[1] = -1
    assert x[1] == 2


@sizes
@pytest.mark.parametrize(
    "share",
    [
        lambda x: x + 0,
        lt.copy,
        lt.Tensor.numpy,
        lambda x: x[:-1].numpy()[:1],
        lambda x: lt.from_dlpack(x.numpy()),
        lt.Tensor.enqueue,
        lambda x: x.op,
    ],
)
def test_a_consumers_write_reaches_nothing_made_earlier(size, share):
    x = lt.asarray(np.ones(size))
    earlier = share(x)
    np.from_dlpack(x)[0] = 7
    assert x[0] == 7
    assert lt.asarray(earlier)[0] == 1


def test_a_consumers_write_misses_a_copy_of_a_reshape():
    x = lt.asarray(np.ones(1 << 16))
    square = x.reshape(256, 256).copy()
    square.enqueue()
    np.from_dlpack(x)[0] = 7
    np.from_dlpack(square)[0, 1] = 8
    assert x[:2].tolist() == [7, 1]
    assert square[0, :2].tolist() == [1, 8]


@sizes
def test_history_neither_forces_a_copy_nor_shows_the_write(size):
    array = np.ones(size)
    x = lt.from_dlpack(array)
    y = x * 3
    y.enqueue()
    exported = np.from_dlpack(x)
    assert np.shares_memory(exported, array)
    exported[0] = 77
    assert y[0] == 3
    assert "77" not in str(y.explain(0))


def test_a_written_element_is_not_explained_by_its_old_inputs():
    y = lt.asarray([1.0, 2.0]) * 3
    np.from_dlpack(y)[0] = 77
    assert isinstance(y.op, lt.ops.Stored)
    assert y.read_value(0) == 77


@sizes
def test_exported_memory_is_neither_written_nor_recycled(size):
    x = lt.asarray(np.zeros(size)) + 1
    exported = np.from_dlpack(x)
    for _ in range(3):
        x += 1
        x[0] = -1
        x.enqueue()
    assert x[:2].tolist() == [-1, 4]
    del x
    gc.collect()
    lt.enqueue(*[lt.arange(float(size)) + k for k in range(4)])
    np.testing.assert_array_equal(exported, 1)


def test_jit_sees_a_captured_tensor_after_an_export():
    weights = lt.asarray([1.0, 2.0])
    scaled = lt.jit(lambda x: x * weights)
    assert scaled(lt.ones(2)).tolist() == [1, 2]
    np.from_dlpack(weights)[0] = 5
    assert scaled(lt.ones(2)).tolist() == [5, 2]
    with pytest.raises(lt.TraceError, match="export"):
        lt.jit(np.from_dlpack)(weights)


def test_a_corner_of_a_huge_expression_is_exported_alone():
    huge = lt.arange(10**6)[:, None] * lt.arange(10**6)
    assert np.from_dlpack(huge[3, :3]).tolist() == [0, 3, 6]
    with pytest.raises(BufferError, match="too large"):
        np.from_dlpack(huge[3, :3], copy=False)


def test_a_failed_evaluation_raises_on_export():
    with pytest.raises(IndexError):
        np.from_dlpack(lt.arange(3)[lt.arange(3) + 1])


@pytest.mark.parametrize("view", [*VIEWS.values(), COPIED["negative stride"]])
def test_an_import_never_writes_into_its_source(view):
    array = cube()
    x = lt.from_dlpack(view(array))
    x += 1
    np.testing.assert_array_equal(x.numpy(), view(cube()) + 1, strict=True)
    np.testing.assert_array_equal(array, cube())


def test_a_transposed_import_comes_back_on_the_same_memory():
    array = cube().transpose(1, 2, 0)
    back = np.from_dlpack(lt.from_dlpack(array, device="host", copy=False))
    assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)


def test_an_import_can_be_a_copy():
    array = cube()
    x = lt.from_dlpack(array, copy=True)
    array[...] = 0
    np.testing.assert_array_equal(x.numpy(), cube())


def test_read_only_memory_is_never_lent_as_writable():
    x = lt.asarray(cube())
    np.from_dlpack(lt.from_dlpack(x.numpy()))[...] = 0
    np.testing.assert_array_equal(x.numpy(), cube())


def test_a_tensor_imports_as_itself():
    x = lt.zeros(2)
    lt.from_dlpack(x)[0] = 1
    lt.from_dlpack(x, copy=True)[1] = 1
    assert x.tolist() == [1, 0]


def test_a_producer_from_before_versions_is_understood():
    class Old:
        def __dlpack__(self, stream=None):
            return cube().__dlpack__()

        def __dlpack_device__(self):
            return 1, 0

    np.testing.assert_array_equal(lt.from_dlpack(Old()).numpy(), cube())


def test_bad_requests_name_their_cause():
    x = lt.zeros(2)
    with pytest.raises(AttributeError, match="list has no __dlpack__"):
        lt.from_dlpack([1])
    with pytest.raises(ValueError, match="no streams"):
        x.__dlpack__(stream=5)
    with pytest.raises(BufferError, match=r"device \(8, 0\)"):
        x.__dlpack__(dl_device=(8, 0))


def test_probing_for_the_cuda_interface_evaluates_nothing():
    x = lt.arange(3) + 1
    assert not hasattr(x, "__cuda_array_interface__")
    assert x.op.buffer is None


def test_an_opencl_gpus_tensor_moves_to_the_host():
    pytest.importorskip("pyopencl")
    from lazytensor.platforms.opencl.devices import OnGpu

    x = lt.arange(3) + 1
    x.enqueue(OnGpu(lt.runtime.selector.named("opencl").handle, 9))
    assert x.__dlpack_device__() == (1, 0)
    np.from_dlpack(x)[0] = 7
    assert x.tolist() == [7, 2, 3]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_pytorch_shares_memory_both_ways(view):
    torch = pytest.importorskip("torch")
    original = torch.from_numpy(cube())
    shown = torch.from_dlpack(view(lt.from_dlpack(original)))
    np.testing.assert_array_equal(shown.numpy(), view(cube()), strict=True)
    shown[...] = -1
    assert (original == -1).sum() == shown.numel()


def test_pytorch_takes_a_flip_and_bfloat16():
    torch = pytest.importorskip("torch")
    original = torch.tensor([1.5, -2.0, 3e30], dtype=torch.bfloat16)
    x = lt.from_dlpack(original)
    assert x.dtype == ml_dtypes.bfloat16
    assert torch.from_dlpack(x).data_ptr() == original.data_ptr()
    assert torch.equal(torch.from_dlpack((x * 2)[::-1]), 2 * original.flip(0))
    assert torch.equal(torch.from_dlpack(x[::-1]), original.flip(0))


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_jax_takes_any_view_and_gives_it_back(view, dtype):
    jax = pytest.importorskip("jax")
    x = lt.asarray(cube(), dtype)
    # A JAX that names a version of DLPack is lent a view with gaps, and refuses it as NumPy's.
    is_refused = view is VIEWS["gaps"] and jax.__version_info__ >= (0, 12)
    back = lt.from_dlpack(jax.numpy.from_dlpack(view(x).copy() if is_refused else view(x)))
    np.testing.assert_array_equal(back.numpy(), view(cube().astype(dtype)), strict=True)


def test_jax_shares_a_large_array():
    jax = pytest.importorskip("jax")
    x = lt.asarray(np.ones(1 << 16, np.float32))
    own, theirs = address(x), jax.numpy.from_dlpack(x, copy=False)
    assert theirs.unsafe_buffer_pointer() == own == address(lt.from_dlpack(theirs))
