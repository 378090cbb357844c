"""`lt.special` gives SciPy's values on every platform, with SciPy or without."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import lazytensor as lt
from benchmarks import accuracy
from lazytensor.ops import special as rows
from tests.agreement import assert_same

scipy = pytest.importorskip("scipy.special")

UNARY = [name for name in accuracy.SPECIAL if name != "xlogy"]
EDGES = [0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 5, -40.5, 172, -200.5, 1e30, np.inf, -np.inf, np.nan]


@pytest.fixture
def no_scipy(monkeypatch):
    monkeypatch.setattr(rows, "in_scipy", lambda name: None)


def check_values(dtype, platform):
    rng = np.random.default_rng(0)
    x = np.r_[EDGES, rng.uniform(-1, 1, 200), rng.uniform(-30, 30, 200)].astype(dtype)
    tensor = lt.asarray(x)
    found = lt.enqueue(*[getattr(lt.special, name)(tensor) for name in UNARY], platform=platform)
    for name, buffer in zip(UNARY, found, strict=True):
        expected, eps = getattr(scipy, name)(x), np.finfo(dtype).eps
        # SciPy's own error grows in the tails, and it is absolute near the roots below zero.
        slack = {"rtol": 32 * eps + 2e-13, "atol": np.finfo(dtype).tiny}
        slack |= {"atol": 32 * eps} if name in ("digamma", "gammaln") else {}
        np.testing.assert_allclose(buffer.numpy(), expected, **slack, strict=True, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values(platform, dtype):
    check_values(dtype, platform)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_without_scipy(no_scipy, dtype):
    check_values(dtype, "host")


def test_without_scipy_scalars_work_and_complex_numbers_ask_for_it(no_scipy):
    assert lt.special.gamma(5) == 24 and float(lt.special.erf(lt.ones(3))[1]) == pytest.approx(
        scipy.erf(1)
    )
    with pytest.raises(TypeError, match="pip install scipy"):
        lt.special.erf(lt.ones(2, complex))


def test_factorials_and_products_with_logarithms(platform):
    assert lt.special.gamma(lt.arange(1, 12)).tolist() == np.cumprod([1, *range(1, 11)]).tolist()
    x, y = np.array([[0.0], [2], [np.nan]]), np.array([0, 0.5, -1, np.inf, np.nan])
    np.testing.assert_allclose(lt.special.xlogy(x, y), scipy.xlogy(x, y), rtol=1e-15)


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "f8", "c16"])
def test_dtypes_scalars_and_order_are_scipys(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype).T
    for call in (lambda s, x: s.erf(x), lambda s, x: s.gamma(x[1, 1]), lambda s, x: s.xlogy(2, x)):
        found, expected = call(lt.special, lt.asarray(x)), call(scipy, x)
        assert_same(found, expected)
        assert found.flags.f_contiguous
    if dtype != "c16":
        assert_same(lt.special.erfinv(lt.asarray(x)), scipy.erfinv(x))


def test_out_and_foreign_arrays():
    x, out = lt.asarray([0.5, 1.0]), lt.zeros(2)
    assert lt.special.expit(x, out=out) is out and out.tolist() == scipy.expit([0.5, 1]).tolist()
    assert lt.special.erf(np.ma.masked_less([1.0, -1.0], 0)).mask.tolist() == [False, True]


@pytest.mark.parametrize("array_api", ["", "1"])
def test_scipys_own_functions_stay_lazy(array_api):
    program = f"""if True:
        import lazytensor as lt, scipy.special as s
        lt.settings.fallback = "error"
        x = lt.full((10**6, 10**6), 0.5)
        for name in {UNARY}:
            assert getattr(s, name)(x).read_value(7) == getattr(s, name)(0.5), name
        assert s.xlogy(2, x).read_value(7) == s.xlogy(2, 0.5)
        lt.settings.fallback = "allow"
        assert s.j0(x[0, :1]).tolist() == [s.j0(0.5)]
    """
    environment = os.environ | {"SCIPY_ARRAY_API": array_api}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"axis": 1},
        {"axis": (0, -1), "keepdims": True},
        {"axis": 1, "b": [0.0, 2, 1]},
        {"axis": 1, "b": [[-1], [2], [1], [1], [0], [1]], "return_sign": True},
    ],
)
@pytest.mark.filterwarnings("error")
def test_logsumexp(options):
    inf, nan = np.inf, np.nan
    x = np.array([[0, -40, -50], [900, 900, 3], [-inf] * 3, [inf, 0, 1], [1, 2, 3], [nan, 0, 1]])
    for given in (x, x.astype("f4")):
        assert_same(lt.special.logsumexp(given, **options), scipy.logsumexp(given, **options), 4)


@pytest.mark.parametrize("x", [3, [1, 2], [1j, 2.0], np.zeros(0), np.arange(4, dtype="f4")])
def test_logsumexp_of_other_inputs(x):
    assert_same(lt.special.logsumexp(x), scipy.logsumexp(x), 4)


def test_softmax_and_a_gelu_are_one_kernel_each(compiled_platform):
    x = np.random.default_rng(0).normal(size=(300, 200)) * 300
    shares, gelu = lt.special.softmax(x, axis=1), lt.special.ndtr(x) * x
    assert len(lt.plan(shares).kernels) == len(lt.plan(gelu).kernels) == 1
    np.testing.assert_allclose(shares, scipy.softmax(x, axis=1), rtol=1e-14, atol=1e-300)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_rows_behind_higher_derivatives(order):
    x = np.array([0.3, 1.0, 7.5, 25.0, 300.0])
    polygamma, bessel = rows.polygamma(order), rows.bessel(order)
    np.testing.assert_allclose(polygamma(x), scipy.polygamma(order, x), rtol=1e-14)
    step = polygamma(1 - x[[0, 2]]) - polygamma(-x[[0, 2]])
    np.testing.assert_allclose(step, -scipy.factorial(order) / x[[0, 2]] ** (order + 1), 1e-8)
    np.testing.assert_allclose(bessel(-x), scipy.iv(order, -x), rtol=1e-14)
    assert pickle.loads(pickle.dumps((polygamma, bessel))) == (polygamma, bessel)
