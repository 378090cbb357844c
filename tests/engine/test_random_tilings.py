"""Random programs on files give NumPy's integers exactly, however they are tiled."""

import math

import numpy as np
import pytest

import lazytensor as lt


def random_slices(rng, shape):
    def one(extent):
        start = int(rng.integers(extent // 3 + 1))
        stop = extent - int(rng.integers(extent // 3 + 1))
        return slice(start, stop, int(rng.choice([1, 1, 2, 3])))

    return tuple(map(one, shape))


def random_step(rng, shape):
    """A function of a namespace and an array of this shape."""
    rank, size = len(shape), math.prod(shape)
    axis = int(rng.integers(rank))
    extent, key, order = shape[axis], random_slices(rng, shape), rng.permutation(rank).tolist()
    shift, picks = int(rng.integers(-extent, extent)), rng.integers(extent, size=extent)
    rows = int(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
    weights = rng.integers(-2, 3, (shape[-1], 7))
    width, before = min(3, extent), (slice(None),) * axis

    def written(xp, x, place):
        y = x + 0
        y[place] = x[place] * 3
        return y

    steps = [
        lambda xp, x: x * 3 + 1,
        lambda xp, x: x[key],
        lambda xp, x: xp.flip(x, axis) - x,
        lambda xp, x: xp.transpose(x, order),
        lambda xp, x: xp.roll(x, shift, axis) + x,
        lambda xp, x: xp.reshape(x, (rows, -1)),
        lambda xp, x: xp.reshape(x, -1),
        lambda xp, x: xp.concatenate([x, x[(*before, slice(1))] * 2, -x], axis),
        lambda xp, x: xp.pad(x, (2, 1), constant_values=5),
        lambda xp, x: x - x.sum(axis, keepdims=True),
        lambda xp, x: x + x.max(),
        lambda xp, x: x * x.argmin(axis, keepdims=True),
        lambda xp, x: xp.cumsum(x, axis),
        lambda xp, x: xp.sort(x, axis),
        lambda xp, x: x @ xp.asarray(weights),
        lambda xp, x: x[(*before, picks)],
        lambda xp, x: xp.where(x % 3 == 0, x, xp.arange(shape[-1])),
        lambda xp, x: xp.stack(
            [x[(*before, slice(extent - width + 1))], x[(*before, slice(width - 1, None))]]
        ).sum(0),
        lambda xp, x: written(xp, x, key),
        lambda xp, x: written(xp, x, (*before, np.unique(picks[:3]))),
        lambda xp, x: x.min(axis) if rank > 1 else x,
        lambda xp, x: xp.diagonal(x) if rank > 2 else xp.broadcast_to(x, (2, *shape)),
    ]
    return steps[rng.integers(len(steps))]


@pytest.mark.parametrize("seed", [*range(64), 206, 1160])
def test_a_random_program_matches_numpy(seed, tmp_path, settings):
    rng = np.random.default_rng(seed)
    expected = rng.integers(-9, 9, [(36000,), (240, 150), (30, 40, 30)][seed % 3])
    np.save(tmp_path / "x.npy", np.asfortranarray(expected) if seed % 2 else expected)
    x = lt.load(tmp_path / "x.npy")
    for _ in range(5):
        step = random_step(rng, expected.shape)
        expected, x = step(np, expected), step(lt, x)
    settings.memory_limit = "256KiB"
    try:
        lt.save(tmp_path / "y.npy", x)
    except MemoryError as error:
        assert str(error).startswith(("sort", "write"))
        settings.memory_limit = "16MiB"
        lt.save(tmp_path / "y.npy", x)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected, strict=True)
