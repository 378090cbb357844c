"""A histogram of a large array on a device finds its own edges there, and they are NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt

SIZE = 40_000
RNG = np.random.default_rng(0)
DATA = {
    "normal": RNG.normal(size=SIZE),
    "float32": RNG.normal(1e3, 7, SIZE).astype("f4"),
    "float16": RNG.random(SIZE).astype("f2"),
    "on the edges": np.arange(SIZE) % 211 / 210,
    "bytes": RNG.integers(-128, 128, SIZE, dtype="i1"),
    "vast integers": RNG.integers(2**64, size=SIZE, dtype="u8"),
    "truths": RNG.random(SIZE) < 0.3,
    "one value": np.full(SIZE, 3),
    "subnormal": RNG.random(SIZE) * 1e-310,
}


@pytest.fixture
def device(scheduled_platform):
    if scheduled_platform.memory == "host":
        pytest.skip("it has no memory of its own")


def sent(values):
    lt.enqueue(x := lt.asarray(values)[::-1].copy("C")[::-1].copy("C"))
    return x


@pytest.mark.filterwarnings("ignore:Converting input from bool")
@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("count", [1, 210])
def test_no_value_is_waited_for(device, name, count):
    x, before = sent(DATA[name]), lt.stats().launches
    found = lt.histogram(x, count)
    assert lt.stats().launches == before
    for own, expected in zip(found, np.histogram(DATA[name], count), strict=True):
        assert_array_equal(own.numpy(), expected, strict=True)


def test_weights_and_a_density(device):
    x, weights = DATA["normal"], DATA["on the edges"]
    found = lt.histogram(sent(x) * 2, 30, density=True, weights=weights)[0]
    np.testing.assert_allclose(found.numpy(), np.histogram(x * 2, 30, None, True, weights)[0])


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, np.nextafter(1, 2)])
def test_a_range_that_has_no_such_bins_is_an_error(device, odd):
    values = np.append(np.ones(SIZE), odd)
    for each in lt.histogram(sent(values), 9):
        with pytest.raises(ValueError, match="not finite, or too narrow for 9 bins"):
            each.numpy()


def test_a_count_below_one_is_an_error(device):
    with pytest.raises(ValueError, match="must be positive"):
        lt.histogram(sent(DATA["normal"]), 0)


def test_the_largest_float16_is_in_the_last_bin(platform):
    values = (np.arange(SIZE) * (65504 / (SIZE - 1))).astype("f2")
    found = lt.histogram(lt.asarray(values), 4, (0, 65504))[0]
    assert_array_equal(found.numpy(), np.histogram(values, 4, (0, 65504))[0])
