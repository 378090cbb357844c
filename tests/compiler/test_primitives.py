"""Computed indices, scans, scatters and searches, at sizes that reach each of their schedules."""

import functools

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.compiler.codegen import gpu_stacks
from lazytensor.compiler.plan import routines, scatters
from lazytensor.ops.graph import pending
from lazytensor.ops.indexed import Nonzero
from tests.agreement import assert_same_values
from tests.conftest import using
from tests.fuzz import targets


@functools.cache
def emulated():
    return targets.named("emulated")


@pytest.fixture(params=["native", "emulated", "cuda", "opencl"])
def device(request):
    """Each kind of schedule. OpenCL on a CPU has `native`'s, and takes far longer to build them."""
    for chosen in using("native" if request.param == "emulated" else request.param):
        if chosen.name == "opencl" and chosen.memory == "host":
            pytest.skip("opencl is not a GPU here")
        with lt.use_platform(emulated() if request.param == "emulated" else chosen):
            yield


def whole(shape, dtype="float32", high=9, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def agree(function, *arrays):
    with np.errstate(all="ignore"):
        expected = function(np, *map(np.array, arrays))
    found = function(lt, *map(lt.asarray, arrays))
    assert_same_values(found.numpy(), expected)


def kernels(tensor):
    return len(lt.plan(tensor).kernels)


def test_a_gather_computes_and_checks_its_indices(device):
    x, index = whole(40_000), whole(50_000, "int32", 40_000)
    assert kernels(lt.asarray(x)[lt.asarray(index) - 7] * 2) == 1
    agree(lambda xp, x, index: x[index - 7] * 2 + x[(index * 3) % 99][0], x, index)
    agree(lambda xp, x, index: x[index[index // 2] - 1].reshape(-1, 500).sum(1), x, index)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, index: x[index] + 1,
        lambda x, index: x[index].sum(),
        lambda x, index: lt.ones_like(x)[index],
        lambda x, index: x[index].cumsum(),
        lambda x, index: (lt.add.at(x, index, 1), x)[1],
    ],
)
def test_a_kernel_reports_one_bad_index(device, use):
    index = whole(50_000, "int64", 100)
    index[-3] = 2**40
    result = use(lt.asarray(whole(100)), lt.asarray(index) - 1)
    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 100"):
        result.numpy()


@pytest.mark.parametrize(
    ("shape", "axis"), [((70_001,), 0), ((300, 257), 1), ((5003, 40), 0), ((5003, 3), 0)]
)
def test_scans(device, shape, axis):
    agree(lambda xp, x: xp.cumsum(x * 2, axis) + x, whole(shape))


def test_a_long_exact_scan_runs_in_pieces(device):
    x = whole(2**20 + 5, "int32", 2**30)
    agree(lambda xp, x: xp.maximum.accumulate(x + xp.arange(x.size)) - x, x)


def test_a_scan_takes_its_producers_and_followers(device):
    x = lt.asarray(whole((40_000, 30)))
    assert kernels(lt.cumsum(x * 2, 1) + 1) == 1


def test_a_cpu_scans_floats_in_numpys_order():
    with lt.use_platform("native"):
        agree(lambda xp, x: xp.cumsum(x * 2), np.random.default_rng(0).random(2**20, "float32"))


def scattered(xp, base, index, values, name):
    if name == "write":
        base[index] = values * 1
    else:
        getattr(xp, name).at(base, index, values * 1)
    return base


@pytest.mark.parametrize(
    ("name", "dtype", "size", "count"),
    [
        ("write", "float64", 30_000, 70_001),
        ("write", "int8", 300_000, 999),
        ("add", "float32", 100, 300_001),
        ("add", "float64", 30_000, 70_001),
        ("subtract", "float32", 300_000, 999),
        ("multiply", "int32", 300, 999),
        ("maximum", "float32", 100, 70_001),
        ("minimum", "float32", 9000, 80_001),
        ("add", "float32", 9000, 80_001),
        ("minimum", "uint64", 30_000, 70_001),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_scatters(device, name, dtype, size, count):
    values = (whole(count, "int64", 99, 1) - 40).astype(dtype)
    if values.dtype.kind == "f":
        values[:6] = np.nan, np.inf, -np.inf, np.inf, -np.inf, -0.0
    index = whole(count, "int64", size, 2)
    index[2] = index[1]
    agree(lambda *given: scattered(*given, name), whole(size, dtype), index, values)


def test_a_large_array_is_written_a_part_at_a_time(device, monkeypatch):
    monkeypatch.setattr(scatters, "_CACHED_BITS", 13)
    given = whole(20_001), whole(30_000, "int64", 20_001), whole(30_000, high=999)
    agree(lambda *given: scattered(*given, "write"), *given)


def test_rows_are_scattered_in_order(device):
    for width in (3, 40):
        given = whole((50, width)), whole(9000, "int64", 50), whole((9000, width), seed=1)
        agree(lambda *given: scattered(*given, "write"), *given)
        agree(lambda *given: scattered(*given, "add"), *given)


def test_sums_into_bins_of_any_scale_are_accurate_and_repeatable(device):
    rng = np.random.default_rng(0)
    index = rng.integers(0, 64, 100_000)
    values = rng.random(len(index)) * np.ldexp(1.0, index * 32 - 1050)
    runs = [lt.bincount(lt.asarray(index), lt.asarray(values)).numpy() for _ in range(3)]
    assert runs[0].tobytes() == runs[1].tobytes() == runs[2].tobytes()
    np.testing.assert_allclose(runs[0], np.bincount(index, values), rtol=1e-13)


def test_adding_at_a_few_indices_copies_no_array(device):
    x, index = lt.asarray(whole(2**20)) + 1, np.array([5, 9, 70])
    x.enqueue()
    x[index] += 2
    assert sum(kernel.bytes_moved for kernel in lt.plan(x).kernels) < 1000


@pytest.mark.parametrize("length", [1, 300])
def test_searches(device, length):
    table, values = np.sort(whole(length, high=99)), whole(40_000, high=120, seed=1) - 9
    table[length - length // 99 :] = values[:3] = np.nan
    assert kernels(lt.searchsorted(table, lt.asarray(values) + 1) * 2) <= 2
    agree(lambda xp, t, v: xp.searchsorted(t, v[:99]), table, values)
    agree(
        lambda xp, t, v: xp.searchsorted(t, v + 1) * 999 + t.searchsorted(v, "right"), table, values
    )


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((3, 9001), 1), ((5000, 7), 0)])
def test_the_first_extreme_of_a_long_lane(device, shape, axis):
    x = whole(shape, high=3000)
    x.reshape(-1)[-2:] = np.nan
    agree(lambda xp, x: xp.argmax(x * 2, axis), x)


@pytest.mark.parametrize("planted", [9, np.nan])
def test_threads_find_the_first_extreme_of_a_stored_array(platform, planted):
    x = whole((1100, 1001))
    x[600, 5] = x[600, 900] = x[1099, 7] = planted
    assert int(lt.argmax(lt.asarray(x))) == 600 * 1001 + 5


def test_a_loop_works_out_a_devices_segments_once(monkeypatch):
    monkeypatch.setattr("lazytensor.functions.reductions.segments.is_away", lambda node: True)
    arrays = whole(20_000), np.array([0, 3, 3, 20, 9000, 70, 19_999])
    x, starts = map(lt.asarray, arrays)
    for call in range(3):
        before = lt.stats().launches
        found = lt.add.reduceat(x, starts)
        assert (lt.stats().launches == before) == (call > 0)
        assert_same_values(found, np.add.reduceat(*arrays))


def test_many_segments_and_a_long_one_take_several_rounds(monkeypatch):
    monkeypatch.setattr("lazytensor.functions.reductions.segments.is_away", lambda node: True)
    for _ in using("native"):
        agree(
            lambda xp, x, k: xp.add.reduceat(x, xp.sort(k)), whole(2**16), whole(2**16, "i8", 999)
        )


def test_a_gpu_shares_out_the_search_for_one_extreme(device):
    assert kernels(lt.argmax(lt.zeros(2**24) + lt.arange(2**24))) > 1


def test_short_lanes_are_sorted(device):
    x = whole((500, 40))
    x[:, ::7] = np.nan
    agree(lambda xp, x: xp.sort(x * 2) + xp.argsort(x, stable=True), x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_lanes_of_floats_are_sorted_stably(device, dtype, monkeypatch):
    monkeypatch.setitem(routines._LONGEST_NUMBERED, 4, 0)
    x = whole((3, 700), dtype) - 4
    x[..., ::3] *= -1
    tiny = np.finfo(dtype).smallest_subnormal
    x[..., 5:12] = np.nan, -np.nan, np.inf, -np.inf, tiny, -tiny, np.finfo(dtype).max
    found, expected = lt.sort(lt.asarray(x) * 1).numpy(), np.sort(x, stable=True)
    assert_same_values(found, expected)
    assert_same_values(np.signbit(found[..., :-2]), np.signbit(expected[..., :-2]))
    agree(lambda xp, x: xp.argsort(x, stable=True), x)
    agree(lambda xp, x: xp.partition(x, 99)[..., 99], x)


def test_a_sort_in_place_leaves_what_is_still_needed(device):
    agree(lambda xp, x: xp.sort(y := x * 2) - y + xp.sort(x), whole(999, "int32", 99))


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_transforms_are_scaled_by_kernels(device, norm):
    def there_and_back(xp, x):
        spectrum = xp.fft.rfft(x, norm=norm)
        return xp.fft.ifft2(xp.fft.irfft(spectrum, norm=norm), norm=norm) + spectrum[:, 3:4]

    x = whole((6, 64), "float64")
    found = there_and_back(lt, lt.asarray(x)).numpy()
    np.testing.assert_allclose(found, there_and_back(np, x), atol=1e-11, strict=True)


@pytest.mark.parametrize("count", [3, 6, 9])
def test_a_mask_that_has_changed_since_it_was_counted_gives_valid_offsets(device, count):
    offsets = Nonzero((lt.arange(12) % 2 == 0).op, count).read()
    assert len(offsets) == count and set(offsets) <= set(range(12))
    assert offsets[:3].tolist() == [0, 2, 4]


def test_integers_in_a_short_range_are_counted_and_not_sorted(device):
    x = whole((200, 201), "int8", 127) * np.int8(2)
    found = lt.unique(lt.asarray(x), return_inverse=True, return_counts=True)
    assert not any("sort" in node.name for node in pending([each.op for each in found]))
    for pair in zip(found, np.unique(x, return_inverse=True, return_counts=True), strict=True):
        assert_same_values(*pair)


def test_only_the_count_of_a_mask_goes_to_the_host(scheduled_platform):
    array = whole((301, 250))
    x = lt.asarray(array) + 0
    x.enqueue()
    before = lt.stats().transferred_bytes
    picked = (x * 2)[x > 4]
    picked.enqueue().wait()
    assert lt.stats().transferred_bytes - before <= 8
    assert_same_values(picked, (array * 2)[array > 4])


def test_a_device_is_not_waited_for_to_check_indices(scheduled_platform, monkeypatch):
    array, index = whole(40_000), lt.asarray(whole(40_000, "int64", 40_000))
    x = lt.asarray(array)
    good, bad, plain = x[index - 1], x[index + 9], x * 2
    with monkeypatch.context() as patch:
        if scheduled_platform.memory != "host":
            patch.setattr(scheduled_platform, "download", None)
            patch.setattr(scheduled_platform, "synchronize", None)
        buffers = lt.enqueue(good, bad, plain)
    for use in (buffers[1].wait, bad.numpy, lambda: np.asarray(bad), lambda: float(bad.sum())):
        with pytest.raises(IndexError, match="test_primitives"):
            use()
    assert_same_values(good + plain, array[np.asarray(index) - 1] + array * 2)


@pytest.mark.parametrize("find", [np.argmax, functools.partial(np.argsort, stable=True)])
def test_positions_that_were_found_need_no_check(scheduled_platform, find):
    array = whole((30, 40))
    x, launches = lt.asarray(array), lt.stats().launches
    picked = x.T[find(x * 2, axis=1)[:7]]
    assert lt.stats().launches == launches
    assert_same_values(picked, array.T[find(array, axis=1)[:7]])
    with pytest.raises(IndexError):
        x[:2][find(x, axis=1)]


def test_a_loop_checks_a_few_stored_indices_once(scheduled_platform):
    x, index = lt.asarray(whole(99)), lt.arange(50) * 2
    index.enqueue()
    picked, before = x[index], lt.stats()
    parts = [x[index[k:]] for k in range(3)]
    assert lt.stats() == before
    assert_same_values(parts[2], picked.numpy()[2:])
    with pytest.raises(IndexError, match="98"):
        x[:-1][index]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_quotients_and_roots_of_extreme_floats_are_rounded_correctly(device):
    x, y = np.random.default_rng(0).integers(0, 2**32, (2, 2**20), np.uint32).view(np.float32)
    x[: 2**19], y[: 2**19] = whole((2, 2**19), high=2**24) / 999
    x[-4:], y[-8::2] = (0, -0.0, np.inf, -1e-40), (0, np.inf, 1e-40, -3e38)
    for function in (lambda xp, x, y: x / y, lambda xp, x, y: xp.sqrt(x)):
        agree(function, x, y)
    assert_same_values(lt.jit(lambda y: 1.0 / y)(lt.asarray(y)), 1 / y)


def in_place(xp, x):
    y = x * 1
    xp.asarray(y).sum().item()
    y[1:] += x[1:] - x[:-1] + x[0]
    return y


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: sum(xp.roll(x, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 1)),
        lambda xp, x: xp.sqrt(x[2:] + x[1:-1] + x[:-2]),
        in_place,
    ],
)
def test_rows_that_share_their_loads(device, function, dtype, monkeypatch):
    monkeypatch.setattr(gpu_stacks, "_LEAST_SIZE", 0)
    agree(function, whole((203, 701), dtype))


def test_an_update_under_a_mask_finds_its_elements_once():
    x = lt.asarray(whole(40_000))
    x[x > 4] *= 2
    assert [node.name for node in pending([x.op])].count("nonzero") == 1


def test_a_few_indices_are_checked_at_the_call_under_jit(scheduled_platform):
    with pytest.raises(IndexError):
        lt.jit(lambda x, index: x[index * 2])(lt.arange(3.0), lt.asarray([1, 2]))
