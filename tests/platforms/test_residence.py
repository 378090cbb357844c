"""On `cuda`, NumPy's functions keep their arrays on the device. Only a few numbers cross."""

import numpy as np
import pytest

import lazytensor as lt
from tests.conftest import using

SIZE = 2**16
CALLS = """
    x[k] * 2 | x[x > 0.5] | xp.nonzero(x > 0.5)[0] | xp.unique(k) | xp.unique(x) | xp.cumsum(x)
    xp.bincount(k, x) | xp.histogram(x, 9)[0] | xp.histogram2d(x, x * x, 4)[0] | xp.repeat(x, k % 3)
    xp.add.reduceat(x, xp.sort(k)) | xp.searchsorted(xp.sort(x), x) | xp.isin(k, k[:99] * 7)
    xp.digitize(x, xp.sort(x[:99])) | xp.interp(x, xp.sort(x[:99]), x[-99:]) | x[xp.argmax(x)]
    xp.convolve(x, x[:9]) | xp.exp(1j * x) | xp.fft.irfft(xp.fft.rfft(x)) | xp.argsort(x)
    xp.partition(x, 9)[9] | xp.argpartition(x, 9)[9] | xp.lexsort((x, k)) | xp.unwrap(x * 9)
    xp.choose(k % 2, [x, -x]) | xp.insert(x, k, 1) | xp.delete(x, k) | xp.vander(x, 3)
    xp.frexp(x)[1] + xp.modf(x)[0] | xp.matvec(m, m[0]) + xp.vecmat(m[0], m) | xp.hanning(x.size)
    xp.linalg.lstsq(m[:, :9], m[:, -1])[0] | xp.polyfit(x, x**3, 2) | xp.linalg.multi_dot([m, m, m])
    xp.add.at(x, k, 1 - x) | x.__setitem__(k, k * 2) | xp.fill_diagonal(m, x[:256])
"""


@pytest.fixture
def cuda(settings):
    settings.fallback = "error"
    yield from using("cuda")


def result_of(call, xp, x, k):
    """What a call gives, or else the array that it has written."""
    found = eval(call, {"xp": xp, "x": x, "k": k, "m": x.reshape(256, -1)})
    return x if found is None else found


@pytest.mark.parametrize("call", CALLS.strip().replace("\n   ", " |").split(" | "))
def test_no_array_crosses(cuda, call):
    rng = np.random.default_rng(0)
    arrays = rng.random(SIZE), rng.integers(0, 999, SIZE)
    tensors = [lt.asarray(array) * 1 for array in arrays]
    lt.enqueue(*tensors)
    before = lt.stats().transferred_bytes
    found = result_of(call, lt, *tensors).enqueue().wait()
    assert lt.stats().transferred_bytes - before < 1000
    np.testing.assert_allclose(found.numpy(), result_of(call, np, *arrays), 1e-9, 1e-9)
