"""bfloat16 against ml_dtypes, and in safetensors files."""

from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import load_file, save_file

import lazytensor as lt

EVERY = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)


def assert_same(found, expected):
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found.numpy().astype(np.float32), expected.astype(np.float32))


def test_every_value_is_rounded_as_ml_dtypes_rounds_it(platform):
    def exact(xp):
        x, y = xp.asarray(EVERY), xp.asarray(np.random.default_rng(0).permutation(EVERY))
        wide = x.astype(np.float32)
        rounded = (wide * 1.00390625).astype(bfloat16)
        return x * y + x, x / y - y, xp.sqrt(x), xp.where(x < y, -x, y), wide, rounded

    found = exact(lt)
    lt.enqueue(*found)
    with np.errstate(all="ignore"):
        for tensor, array in zip(found, exact(np), strict=True):
            assert_same(tensor, array)


def test_zeros_have_the_signs_that_ml_dtypes_gives_them(platform):
    names = "sign", "negative", "absolute", "floor", "ceil", "trunc", "rint", "sqrt", "square"
    found = [getattr(lt, name)(lt.asarray(EVERY)) for name in names]
    lt.enqueue(*found)
    for name, tensor in zip(names, found, strict=True):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(EVERY).view(np.uint16)
        zeros = expected << 1 == 0
        np.testing.assert_array_equal(tensor.numpy().view(np.uint16)[zeros], expected[zeros], name)


def test_sums_and_products_accumulate_in_float32(platform):
    ones = lt.asarray(np.ones((40, 1024), bfloat16))
    results = ones.sum(axis=1), ones @ ones.T, ones.cumsum(axis=1)[:, -1]
    lt.enqueue(*results)
    for result in results:
        assert_same(result, np.full(result.shape, 1024, bfloat16))


def test_a_python_float_keeps_the_dtype_and_float32_widens_it():
    x = lt.ones(2, lt.bfloat16)
    assert (x * 0.5).dtype == bfloat16
    assert (x * lt.ones(2, lt.float32)).dtype == np.float32
    assert (x * 0.5).read_value(1) == 0.5


def test_weights_load_through_safetensors(tmp_path):
    weights = np.arange(6).reshape(2, 3).astype(bfloat16)
    save_file({"w": lt.asarray(weights).T.copy().numpy()}, tmp_path / "model.safetensors")
    loaded = lt.asarray(load_file(tmp_path / "model.safetensors")["w"], copy=False)
    assert_same(loaded + loaded, weights.T + weights.T)


@pytest.mark.parametrize("name", ["weights.npy", "weights.zarr"])
def test_a_format_without_bfloat16_is_refused(tmp_path, name):
    with pytest.raises((TypeError, ValueError), match="bfloat16"):
        lt.save(tmp_path / name, lt.ones(2, lt.bfloat16))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["float64", "int32", "uint32", "int64", "uint64"])
def test_a_cast_from_a_wide_dtype_rounds_once(platform, dtype):
    top = 8 * np.dtype(dtype).itemsize - 2 if dtype != "float64" else 50
    ties = [2**k + odd * 2 ** (k - 8) for k in (10, 24, top) for odd in (1, 3)]
    numbers = [tie + nudge for tie in ties for nudge in (-1, 0, 1)]
    numbers += [0, 1] if dtype[0] == "u" else [-number for number in numbers]
    numbers += [] if dtype == "float64" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    expected = [
        float(round(Fraction(n, unit := 2 ** max(n.bit_length() - 8, 0))) * unit) for n in numbers
    ]
    found = lt.asarray(np.array(numbers, dtype)).astype(lt.bfloat16).numpy()
    assert found.astype(float).tolist() == expected
