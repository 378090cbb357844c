"""Exchange on a CUDA device: pointers, streams and lifetimes."""

import gc

import numpy as np
import pytest

import lazytensor as lt

pytestmark = [
    pytest.mark.parametrize("platform", ["cuda"], indirect=True),
    pytest.mark.usefixtures("platform"),
]

SIZE = 1 << 20
# About 50 ms: a missing wait between streams reads the values from before the delay.
DELAY_CYCLES = 10**8
SPIN = """
extern "C" __global__ void spin(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}
"""


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture
def delay(cupy):
    """Keeps CuPy's current stream busy."""
    spin = cupy.RawKernel(SPIN, "spin")
    return lambda: spin((1,), (1,), (np.int64(DELAY_CYCLES),))


def address(tensor):
    return tensor.enqueue()._data.data.ptr


def doubled(value, before=lambda: None):
    """A tensor of twice a value, whose kernel has been launched but not waited for."""
    x = lt.asarray(np.full(SIZE, value, np.float32))
    (x * 3).enqueue().wait()
    before()
    y = x * 2
    y.enqueue()
    return y


def test_a_round_trip_through_cupy_keeps_the_pointer(cupy):
    x = doubled(1)
    start = address(x)
    for export in (cupy.from_dlpack, cupy.asarray):
        theirs = export(x)
        assert theirs.data.ptr == start
        assert address(lt.from_dlpack(theirs)) == address(lt.asarray(theirs, copy=False)) == start
    theirs[0] = 5
    assert x.numpy()[:2].tolist() == [5, 2]


def test_a_round_trip_through_pytorch_keeps_the_pointer(torch):
    original = torch.arange(12.0, device="cuda").reshape(3, 4).T
    x = lt.from_dlpack(original)
    np.testing.assert_array_equal((x * 2).numpy(), np.arange(12).reshape(3, 4).T * 2)
    for back in (torch.from_dlpack(x), torch.as_tensor(x, device="cuda")):
        assert (back.data_ptr(), back.stride()) == (original.data_ptr(), original.stride())
    assert torch.from_dlpack(x[1:, 1]).data_ptr() == original[1:, 1].data_ptr()
    assert torch.equal(torch.from_dlpack(x[::-1]), original.flip(0))


def test_cupys_stream_waits_for_our_work(cupy, delay):
    for value, export in enumerate((cupy.from_dlpack, cupy.asarray), 11):
        x = doubled(value, before=delay)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            seen = export(x).copy()
        stream.synchronize()
        np.testing.assert_array_equal(seen.get(), 2 * value)


def test_pytorchs_stream_waits_for_our_work(torch, delay):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        seen = torch.zeros(SIZE, device="cuda")
    x = doubled(21, before=delay)
    with torch.cuda.stream(stream):
        seen.copy_(torch.from_dlpack(x))
    stream.synchronize()
    np.testing.assert_array_equal(seen.cpu().numpy(), 42)


@pytest.mark.parametrize("take", [lt.from_dlpack, lt.asarray])
def test_our_work_waits_for_cupys_stream(cupy, delay, take):
    doubled(1)
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.empty(SIZE, np.float32)
        theirs.fill(1)
        delay()
        theirs.fill(31)
        y = take(theirs) * 2
        y.enqueue()
    np.testing.assert_array_equal(y.numpy(), 62)


@pytest.mark.parametrize("take", [lt.from_dlpack, lt.asarray])
def test_our_work_waits_for_pytorchs_stream(torch, take):
    doubled(1)
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.ones(SIZE, device="cuda")
        torch.cuda._sleep(DELAY_CYCLES)
        theirs.fill_(41)
        x = take(theirs)
    np.testing.assert_array_equal((x * 2).numpy(), 82)


def test_memory_is_not_recycled_while_another_stream_reads_it(cupy, delay):
    x, source = doubled(51), doubled(1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        seen, theirs = cupy.empty(SIZE, np.float32), cupy.from_dlpack(x)
        cupy.copyto(seen, theirs)
        delay()
        cupy.copyto(seen, theirs)
    del x, theirs
    others = [(source * 2).enqueue() for _ in range(8)]
    others[-1].wait()
    stream.synchronize()
    np.testing.assert_array_equal(seen.get(), 102)


def test_the_interfaces_memory_outlives_a_write(cupy):
    x = doubled(1)
    theirs = cupy.asarray(x)
    x *= 2
    x.enqueue()
    others = [doubled(7) for _ in range(4)]
    gc.collect()
    np.testing.assert_array_equal(theirs.get(), 2)
    assert (x.read_value(0), others[0].read_value(0)) == (4, 14)


def test_a_consumers_write_misses_a_pending_expression(cupy):
    x = doubled(1)
    earlier = x * 2
    cupy.from_dlpack(x).fill(9)
    assert (x.numpy()[0], earlier.numpy()[0]) == (9, 4)


@pytest.mark.parametrize("export", ["from_dlpack", "asarray"])
def test_each_use_sees_what_a_borrower_has_written_on_its_own_stream(cupy, delay, export):
    x, seen = doubled(1), []
    with cupy.cuda.Stream(non_blocking=True):
        theirs = getattr(cupy, export)(x)
        for value in (3, 4, 5):
            delay()
            theirs.fill(value)
            seen.append(x * 2)
    assert [each.numpy()[-1] for each in seen] == [6, 8, 10]


@pytest.mark.parametrize("keep", [lt.Tensor.enqueue, lt.Tensor.numpy, lt.copy])
def test_a_borrowers_write_misses_what_was_taken_before(cupy, keep):
    x = doubled(1)
    kept = keep(x)
    cupy.from_dlpack(x[1:]).fill(9)
    assert (x.numpy()[:2].tolist(), np.array(kept)[:2].tolist()) == ([2, 9], [2, 2])


def test_memory_comes_back_without_a_copy_once_the_loan_is_over(cupy):
    x = doubled(1)
    start, before = address(x), lt.stats().transferred_bytes
    cupy.from_dlpack(x).fill(3)
    assert (address(x), lt.stats().transferred_bytes) == (start, before)
    x += 1
    assert (address(x), x.read_value(5)) == (start, 4)


def test_a_write_to_the_tensor_leaves_the_borrower_its_values(cupy):
    x = doubled(1)
    theirs = cupy.from_dlpack(x)
    theirs[0] = 7
    x += 1
    assert (x.numpy()[:2].tolist(), theirs[:2].get().tolist()) == ([8, 3], [7, 2])


def test_loans_to_the_host_and_on_the_device_take_turns(cupy):
    x = lt.asarray(np.zeros(SIZE, np.float32), device="cuda")
    np.asarray(x)[0] = 1
    cupy.from_dlpack(x)[1] = 2
    np.asarray(x)[2] = 3
    theirs = cupy.from_dlpack(x)
    assert theirs[:4].get().tolist() == np.asarray(x)[:4].tolist() == [1, 2, 3, 0]
    assert not np.asarray(x).flags.writeable


def test_a_cupy_array_is_snapshotted_or_borrowed_on_its_device(cupy):
    values = np.arange(24, dtype=np.float32).reshape(4, 6)
    theirs = cupy.asarray(values)
    before = lt.stats().transferred_bytes
    with lt.use_platform("auto"):
        x = lt.asarray(theirs[::-1, 1::2])
        buffer = (x + lt.from_dlpack(theirs[::-1, ::2])).enqueue().wait()
    assert buffer.platform.name == "cuda"
    assert lt.stats().transferred_bytes == before
    theirs.fill(0)
    np.testing.assert_array_equal(buffer.numpy(), values[::-1, 1::2] + values[::-1, ::2])
    np.testing.assert_array_equal(x.numpy(), values[::-1, 1::2])


def test_an_array_with_only_the_interface_is_taken(cupy):
    class Foreign:
        array = cupy.asarray(np.arange(4.0))
        __cuda_array_interface__ = array.__cuda_array_interface__

    x = lt.asarray(Foreign(), copy=False)
    assert address(x) == Foreign.array.data.ptr
    assert x.tolist() == [0, 1, 2, 3]


def test_dl_device_and_pins_choose_the_side(cupy):
    x = doubled(1)
    assert x.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), 2)
    with pytest.raises(BufferError, match="needs a copy"):
        np.from_dlpack(x, device="cpu", copy=False)
    assert cupy.from_dlpack(x, copy=True).data.ptr != address(x)
    assert cupy.from_dlpack(lt.asarray([1.0, 2.0], device="cuda")).get().tolist() == [1, 2]


def test_bfloat16_makes_the_round_trip(torch):
    pytest.importorskip("ml_dtypes")
    original = torch.tensor([1.5, -2.0, 3e30], dtype=torch.bfloat16, device="cuda")
    x = lt.from_dlpack(original)
    assert torch.from_dlpack(x).data_ptr() == original.data_ptr()
    assert torch.equal(torch.from_dlpack(x * 2), original * 2)


def test_a_round_trip_through_jax_keeps_the_pointer():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no GPU")
    x = doubled(61)
    start = address(x)
    theirs = jax.numpy.from_dlpack(x)
    assert theirs.unsafe_buffer_pointer() == start == address(lt.from_dlpack(theirs))
    np.testing.assert_array_equal(np.asarray(theirs), 122)
