"""Each way of laying a kernel out on a device, at extents just off its widths."""

import numpy as np
import pytest
from lazytensor.platforms.native import Native
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

CASES = {
    "short rows": ((9001, 7), lambda xp, x: x - x.max(1, keepdims=True)),
    "short rows to a window": ((9001, 3), lambda xp, x: xp.pad(x - x[:, :1], ((5, 2), (0, 0)))),
    "a row in registers": ((301, 1001), lambda xp, x: x - (x - x.min(1)[:, None]).max(1)[:, None]),
    "a row in passes": ((257, 9001), lambda xp, x: x - x.max(1, keepdims=True)),
    "few long rows": ((3, 100_003), lambda xp, x: x.sum(1)),
    "many rows": ((2003, 77), lambda xp, x: x.argmax(1)),
    "columns": ((5003, 130), lambda xp, x: x.sum(0) + x.min(0)),
    "ragged columns in lanes": ((350, 17, 1501), lambda xp, x: x.max(1) + x[:, 0]),
    "few columns": ((50_021, 3), lambda xp, x: x.sum(0)),
    "a middle axis": ((37, 41, 43), lambda xp, x: x.sum(1)),
    "outer and inner axes": ((137, 5, 301), lambda xp, x: x.sum((0, 2))),
    "a ragged interior": ((1003, 517), lambda xp, x: x[1:-1, 2:-1].sum()),
    "a transpose": ((3, 131, 275), lambda xp, x: x.transpose(0, 2, 1)[:, ::-1] + 1),
    "a narrow transpose": ((50, 301), lambda xp, x: x.T + x[::-1].T),
    "borders": ((67, 9001), lambda xp, x: xp.pad(xp.roll(x, 3, 1), 2)[1:, 1:] * 2),
    "a reshaped transpose": ((60, 70), lambda xp, x: x.T.reshape(40, 105) + 1),
    "a scan": ((3, 5003), lambda xp, x: xp.cumsum(x, 1)),
    "many pieces": ((12, 50), lambda xp, x: xp.concatenate([x[k:] * k for k in range(12)])),
    "a gather": ((1001, 9), lambda xp, x: x[abs(x[:, 0]) * 7]),
    "runs in short rows": ((5003, 8), lambda xp, x: abs(x[:, None] - x[:40]).sum(2).min(1)),
    "runs off their pieces": ((5003, 9), lambda xp, x: x[:, 1:5].sum(1) + x[:, 5:].max(1)),
    "a long array for each of a batch": ((3, 2100, 128), lambda xp, x: x * x[1] + x[::-1]),
    "an integer product": ((70, 90), lambda xp, x: x @ x.T),
}


@pytest.mark.parametrize("name", CASES)
def test_integer_results_are_exact(name, scheduled_platform):
    shape, function = CASES[name]
    data = np.random.default_rng(0).integers(-99, 100, shape, dtype=np.int32)
    buffer = function(lt, lt.asarray(data)).enqueue()
    assert buffer.platform is scheduled_platform
    assert_array_equal(buffer.numpy(), function(np, data), strict=True)


def test_quotients_and_roots_on_several_lanes_are_exact(scheduled_platform):
    bits = np.random.default_rng(3).integers(2**32, size=(2, 2**20 + 77), dtype=np.uint32)

    def function(xp, x):
        return (xp.sqrt(x[0] / x[1]) + x[0]) / x[1]

    with np.errstate(all="ignore"):
        expected = function(np, bits.view(np.float32))
    assert_array_equal(function(lt, lt.asarray(bits.view(np.float32))).numpy(), expected)


@pytest.mark.parametrize("shape", [(2, 40_001), (40_001, 70)])
def test_float_sums_are_accurate_and_nan_wins(shape, scheduled_platform):
    data, axis = np.full(shape, 0.7, np.float32), int(np.argmax(shape))
    data[-1, -1] = np.nan
    x = lt.asarray(data)
    total, largest = (buffer.numpy() for buffer in lt.enqueue(x.sum(axis), x.max(axis)))
    assert_allclose(total, data.sum(axis, dtype=np.float64), rtol=1e-6)
    assert_array_equal(largest, data.max(axis))


@pytest.mark.parametrize(("batch", "rows", "dtype"), [(3, 70, "float64"), (1, 1031, "float32")])
def test_a_product_with_the_ops_that_follow(batch, rows, dtype, scheduled_platform):
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-9, 9, s).astype(dtype) for s in ((batch, rows, 37), (37, rows + 5)))
    result = lt.maximum(lt.asarray(a) @ lt.asarray(b) - b[0], 0)
    own_kernel = scheduled_platform.name == "opencl" and scheduled_platform.memory != "host"
    assert len(lt.plan(result).kernels) == (1 if own_kernel else 2)
    assert_array_equal(result.numpy(), np.maximum(a @ b - b[0], 0), strict=True)


@pytest.mark.parametrize(
    ("rows", "terms", "columns", "dtype"),
    [(5, 4099, 8200, "f4"), (3, 201, 21_001, "f4"), (16, 8192, 512, "f8"), (2, 257, 16_400, "f8")],
)
def test_a_few_rows_read_a_large_matrix_once(rows, terms, columns, dtype, scheduled_platform):
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-9, 9, s, "i1").astype(dtype) for s in ((rows, terms), (terms, columns)))
    b[-1, 0], b[0, -1] = np.inf, np.nan

    def function(xp, a, b):
        product = (abs(a) + 1) @ b
        return product - product[:, 1:-1].max(1, keepdims=True)

    result = function(lt, lt.asarray(a), lt.asarray(b))
    thin = [k for k in lt.plan(result).kernels if f"factors[256][{rows}]" in k.source]
    has_library = scheduled_platform.name == "cuda" and b.size < 2**25
    assert len(thin) == (scheduled_platform.memory != "host" and not has_library)
    assert_array_equal(result.numpy(), function(np, a, b), strict=True)


def test_the_last_of_repeated_writes_wins_without_leaving_the_device(scheduled_platform):
    places = np.arange(30_000) * 5 % 7
    x, expected = lt.zeros(9, dtype="int64"), np.zeros(9, np.int64)
    x[places], expected[places] = lt.arange(30_000), np.arange(30_000)
    assert {kernel.platform for kernel in lt.plan(x).kernels} == {scheduled_platform}
    assert_array_equal(x.numpy(), expected)


def test_a_corner_of_a_huge_expression_computes_only_the_corner(compiled_platform):
    ramp = lt.arange(10**6, dtype="float64")
    field = ramp[:, None] - ramp
    corner = ((field - field.max(axis=1, keepdims=True)) @ field)[:2, -2:]
    terms = np.arange(10**6)
    expected = -terms @ (terms[:, None] - terms[-2:])
    assert_allclose(corner.numpy(), [expected, expected], rtol=1e-12)


def test_more_than_two_billion_elements(compiled_platform):
    count = 2**31 + 5
    ones = lt.astype(lt.arange(count) >= count - 3, "uint8")
    if compiled_platform.memory != "host":
        ones.enqueue()
    assert int(ones.sum()) == 3 and ones[::-1][:4].tolist() == [1, 1, 1, 0]


def test_results_do_not_depend_on_the_number_of_threads(settings):
    data = np.random.default_rng(2).random((700, 1000), np.float32)
    found = set()
    for settings.threads in (1, 2, 5):
        for name in ("host", "native"):
            x = lt.asarray(data)
            sums = lt.enqueue(x.sum(), (x * x).sum(0), platform=name)
            found.add((name, *(buffer.numpy().tobytes() for buffer in sums)))
    assert len(found) == 2


@pytest.mark.parametrize("row", [300, 3000])
def test_a_fold_counts_as_work_once_for_its_row(row, monkeypatch):
    """The count decides how many threads and launches a kernel is cut into."""
    counts, launcher = [], Native.launcher

    def noting(self, function, rendered):
        counts.append(rendered.work)
        return launcher(self, function, rendered)

    monkeypatch.setattr(Native, "launcher", noting)
    data = np.random.default_rng(4).random((41, row))
    x = lt.asarray(data)
    shifted = (x - x.max(1, keepdims=True)).enqueue("native")
    assert_array_equal(shifted.numpy(), data - data.max(1, keepdims=True))
    assert len(counts) == 1 and 2 * data.size <= counts[0] <= 8 * data.size


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "u8", "f2"])
def test_a_replayed_plan_has_its_numbers_right_at_their_limits(dtype, scheduled_platform):
    limits = np.finfo(dtype) if dtype == "f2" else np.iinfo(dtype)
    least, most = np.array([limits.min, limits.max], dtype).tolist()

    def function(x):
        return x + most, x * least, least - x, x >= most, x > least, (x * 0 + 3) * most

    data = np.array([least, 0, 1, 2, 77, most], dtype)
    with np.errstate(all="ignore"):
        for found, expected in zip(lt.jit(function)(data), function(data), strict=True):
            assert_array_equal(found.numpy(), expected, strict=True)
