"""Work that passes a memory limit is evaluated in tiles."""

import io
import sys
import tracemalloc

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.ops.coordinates import as_key
from lazytensor.streaming import progress
from lazytensor.streaming.storage import Source, Storage

SHAPE = (1200, 500)


class Counted(Storage):
    """Stands for a file, and records what is read from it."""

    def __init__(self, array, chunks=None):
        super().__init__(array.shape, array.dtype, chunks)
        self.array = array
        self.reads = []

    def read(self, spans):
        self.reads.append(spans)
        return self.array[as_key(spans)].copy()

    @property
    def passes(self):
        return sum(np.prod(list(map(len, spans))) for spans in self.reads) / self.array.size

    def tensor(self):
        return lt.Tensor._of(Source(self))


@pytest.fixture
def data():
    return np.random.default_rng(0).random(SHAPE)


@pytest.fixture
def file(data, settings):
    settings.memory_limit = "1MiB"
    return Counted(data)


def stencil(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def softmax(xp, x):
    e = xp.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


PROGRAMS = {
    "elementwise": (lambda xp, x: xp.sqrt(x) * 2 + 1, 1),
    "stencil": (lambda xp, x: stencil(x), 1.25),
    "transpose": (lambda xp, x: x.T + 1, 1),
    "roll": (lambda xp, x: xp.roll(x, 1, 0) + xp.roll(x, -1, 1), 1.1),
    "total": (lambda xp, x: x.sum(), 1),
    "columns": (lambda xp, x: x.max(0) - x.min(0), 1),
    "rows": (lambda xp, x: x.sum(1), 1),
    "argmax": (lambda xp, x: xp.round(x * 50).argmax(0), 1),
    "flat argmin": (lambda xp, x: x.argmin(), 1.1),
    "softmax": (softmax, 1),
    "centred": (lambda xp, x: x - x.mean(0), 2),
    "standardised": (lambda xp, x: stencil((x - x.mean(0)) / x.std(0)), 3.25),
    "projection": (lambda xp, x: x @ xp.ones((500, 8)), 1),
    "gram": (lambda xp, x: x[:, :40].T @ x[:, :40], 0.1),
    "sorted rows": (lambda xp, x: xp.sort(x, 1), 1),
    "running columns": (lambda xp, x: xp.cumsum(x, 0), 1),
    "one long scan": (lambda xp, x: (x.reshape(-1)[3:] * 2).cumsum() + 1, 2.4),
    "long columns": (lambda xp, x: xp.maximum.accumulate(x.reshape(-1, 2), 0), 2.4),
    "histogram": (lambda xp, x: xp.histogram(x, 7, (0.1, 0.9), weights=x)[0], 1.1),
    "bincount": (lambda xp, x: xp.bincount((x * 9).astype(int).ravel()), 2.1),
    "interp": (lambda xp, x: xp.interp(x, [0, 0.2, 1], [3, 5, 4]), 1),
    "mask": (lambda xp, x: x[x > 0.5] * 2, 5),
    "nonzero": (lambda xp, x: xp.argwhere(x > 0.99), 2.2),
    "some rows": (lambda xp, x: x[np.arange(0, 1200, 7)[::-1]].sum(1), 0.2),
    "some points": (lambda xp, x: x[np.arange(1200), np.arange(1200) * 7 % 500], 1),
    "lookup": (lambda xp, x: xp.arange(10.0)[(x * 10).astype(np.int64)], 1),
    "two halves": (lambda xp, x: x.reshape(-1).reshape(2, -1).sum(0), 1.1),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_tiles_give_numpys_values_in_few_passes(name, file, data):
    program, passes = PROGRAMS[name]
    result = program(lt, file.tensor()).numpy()
    np.testing.assert_allclose(result, program(np, data), rtol=1e-12, atol=1e-12, strict=True)
    assert file.passes <= passes
    assert max(np.prod(list(map(len, spans))) for spans in file.reads) * 8 <= 1 << 18


def test_tiles_run_on_every_platform(platform, file, data):
    x = file.tensor()
    result = stencil(x - x.max(0)).enqueue()
    np.testing.assert_array_equal(result.numpy(), stencil(data - data.max(0)))
    assert result.platform is platform and len(file.reads) > 8


def test_a_product_of_two_large_matrices(file, data):
    x = file.tensor()[:400]
    np.testing.assert_allclose((x @ x.T).numpy(), data[:400] @ data[:400].T)


def test_a_half_precision_product_accumulates_in_single(settings):
    settings.memory_limit = "256KiB"
    x = Counted(np.full((400_000, 2), 0.125, np.float16)).tensor()
    np.testing.assert_array_equal((x.T @ x).numpy(), np.full((2, 2), 6250, np.float16), strict=True)


def test_a_sum_over_many_tiles_is_as_accurate_as_a_pairwise_one(settings):
    settings.memory_limit = "64KiB"
    x = Counted(np.full(2_000_000, 0.1, np.float32)).tensor()
    assert float(x.sum()) == pytest.approx(2_000_000 * float(np.float32(0.1)), rel=5e-7)


def test_the_first_nan_wins_across_tiles(file, data):
    data[[700, 1100], 3] = np.nan
    x = file.tensor()
    np.testing.assert_array_equal(x.argmax(0).numpy(), data.argmax(0))
    np.testing.assert_array_equal(x.max(0).numpy(), data.max(0))


def test_several_results_share_a_pass(file, data):
    x = file.tensor()
    low, high, empty = lt.enqueue(x.min(0), x.max(0), x[:0])
    np.testing.assert_array_equal([low.numpy(), high.numpy()], [data.min(0), data.max(0)])
    assert file.passes == 1 and empty.shape == (0, 500)


def test_random_numbers_do_not_depend_on_the_tiling(file, data):
    noisy = file.tensor() + lt.random.default_rng(5).random(SHAPE)
    expected = data + lt.random.default_rng(5).random(SHAPE).numpy()
    np.testing.assert_array_equal(noisy.numpy(), expected)


def test_tiles_follow_chunks(data, settings):
    settings.memory_limit = "1MiB"
    file = Counted(data, chunks=(70, 90))
    np.testing.assert_array_equal((file.tensor().T * 2).numpy(), data.T * 2)
    assert len(file.reads) > 8
    assert all(rows.start % 70 == 0 and columns.start % 90 == 0 for rows, columns in file.reads)


def test_a_slice_reads_only_itself_even_under_the_limit(data):
    file = Counted(data)
    np.testing.assert_array_equal((file.tensor() * 2)[:700:2, 9:].numpy(), data[:700:2, 9:] * 2)
    assert file.reads == [(range(0, 700, 2), range(9, 500))]


def test_a_large_intermediate_of_arrays_in_memory_is_never_whole(settings):
    settings.memory_limit = "4MiB"
    points = np.random.default_rng(1).random((2000, 4))
    x = lt.asarray(points)
    lt.plan((x @ x.T).max(1))
    tracemalloc.start()
    result = (x @ x.T).max(1).numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(result, (points @ points.T).max(1))
    assert peak < 8 << 20


def test_a_chain_whose_links_each_fit_is_not_tiled(settings):
    settings.memory_limit = "2MiB"
    x = lt.asarray(np.eye(200))
    y = x
    for _ in range(20):
        y = y @ x
    assert "memory limit" not in str(lt.plan(y))


def test_intermediates_that_fusion_removes_are_not_tiled(settings):
    settings.memory_limit = "1MiB"
    x = lt.asarray(np.ones((2000, 4)))
    nearest = ((x[:, None] - x[None]) ** 2).sum(-1).min(1)
    assert "memory limit" not in str(lt.plan(nearest))


def test_a_few_rows_of_a_large_file_are_all_that_is_read():
    file = Counted(np.broadcast_to(np.arange(5000.0), (20_000, 5000)))
    assert file.tensor()[[7, 19_000], :].sum(1).numpy().tolist() == [12_497_500] * 2
    assert [rows for rows, _ in file.reads] == [range(7, 8), range(19_000, 19_001)]


def test_jit_streams_a_file(file, data):
    centre = lt.jit(lambda x, scale: (x - x.max(0)) * scale)
    for scale in (2.0, 3.0):
        np.testing.assert_array_equal(centre(file.tensor(), scale), (data - data.max(0)) * scale)
    assert max(np.prod(list(map(len, spans))) for spans in file.reads) * 8 <= 1 << 18


def test_an_op_that_cannot_be_tiled_is_refused_before_any_read(file):
    with pytest.raises(MemoryError, match=rf"(?s)^sort can't be evaluated in tiles.*{__file__}"):
        lt.sort(file.tensor() - file.tensor().mean(), None)[:5].numpy()
    assert not file.reads


def test_a_bad_index_in_one_tile_raises(file, data):
    data[900, 7] = 5
    with pytest.raises(IndexError):
        lt.arange(10.0)[(file.tensor() * 10).astype(np.int64)].numpy()


def test_a_plan_describes_the_tiles_without_reading(file):
    x = file.tensor()
    plan = lt.plan(x - x.mean(0))
    assert len(plan.kernels) >= 2 and "tiles of shape" in str(plan)
    assert not file.reads


@pytest.fixture(params=["host", "opencl"])
def device(request, monkeypatch):
    """A platform that claims to have little memory."""
    if request.param not in [platform.name for platform in lt.Platform.available()]:
        pytest.skip(f"{request.param} is not available")
    with lt.use_platform(request.param) as platform:
        pass
    monkeypatch.setattr(platform, "capacity", 1 << 20)
    return platform


def test_work_larger_than_a_named_device_goes_through_it_in_tiles(device, data):
    x = lt.asarray(data)
    centred = x - x.mean(0)
    with lt.use_platform(device):
        plan = lt.plan(centred)
        np.testing.assert_allclose(centred.numpy(), data - data.mean(0), atol=1e-12)
        assert "tiles of shape" in str(plan)
        fitting = lt.plan(lt.asarray(data[:50]) + 1)
        assert "tiles of shape" not in str(fitting)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, file, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    file.tensor().sum().numpy()
    assert ("tile" in screen.getvalue()) == terminal
