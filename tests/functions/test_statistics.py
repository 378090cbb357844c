"""Spreads, quantiles, histograms and the reductions that skip NaN, against NumPy."""

import numpy as np
import pytest

import lazytensor as lt
from tests.functions.expressions import (
    assert_agrees,
    assert_lazy,
    assert_refused,
    evaluate,
)

LAZY = [
    "xp.var(t), t.var(1), t.std((0, 2), keepdims=True)",
    "xp.var(m, ddof=1), xp.std(m, 0, correction=1.5)",
    'xp.var(z, 1), xp.std(small), xp.var(b), xp.var(f), xp.std(h, 1), xp.var(f, dtype="float64")',
    "xp.var(empty, 0), xp.var(v, ddof=4), xp.var(v[0]), xp.var(m, ()), xp.var(gaps, 1)",
    "xp.var(m, 1, where=b), xp.std(f, where=b[0], ddof=1)",
    "xp.std(m, 1, mean=m.mean(1, keepdims=True))",
    "xp.ptp(t), xp.ptp(small, 0), xp.ptp(gaps, 1, keepdims=True)",
    "xp.average(f, 0, returned=True)",
    "xp.cov(m), xp.cov(v), xp.cov(v, s), xp.cov(m, rowvar=False, bias=True), xp.cov(z, ddof=2)",
    'xp.cov(i, w, rowvar=False), xp.cov(f, dtype="float32"), xp.cov(m[:1], rowvar=False, ddof=0)',
    "xp.corrcoef(m), xp.corrcoef(v), xp.corrcoef(v, v * v), xp.corrcoef(z, rowvar=False)",
    "xp.nansum(gaps, 1), xp.nanprod(gaps), xp.nancumsum(gaps, 0)",
    "xp.nancumprod(gaps), xp.nansum(b)",
    "xp.nanmean(gaps, 1), xp.nanmean(gaps, where=s > 0), xp.nanmean(i), xp.nanmean(h, 0)",
    "xp.nanvar(gaps, 1), xp.nanstd(gaps, 1, ddof=2), xp.nanvar(i, ddof=1), xp.nanstd(gaps)",
    "xp.nanmax(gaps, 1), xp.nanmin(gaps), xp.nanmax(i, 0), xp.nanmin(gaps, 1, initial=0)",
    "xp.median(long), xp.median(t, (0, 2)), xp.median(small, 1, keepdims=True), xp.median(gaps, 1)",
    "xp.median(h, 0), xp.median(b), xp.median(empty, 0), xp.median(empty, 1), xp.median(v[0])",
    "xp.nanmedian(gaps, 1), xp.nanmedian(gaps), xp.nanmedian(i, 0)",
    "xp.quantile(long, 0.3), xp.quantile(t, [0, 0.4, 1], 1), xp.quantile(gaps, [[0.1], [0.9]], 1)",
    "xp.percentile(i, 25), xp.percentile(f, 50, 1), xp.percentile(t, [5, 95], (0, 1))",
    'xp.nanquantile(gaps, [0.2, 0.5], 1), xp.nanpercentile(gaps, 75, 0, method="higher")',
    "xp.histogram(long, 7, (-1, 1))[0], xp.histogram(gaps, [0, 1, 1, 3, 7])[0]",
]
EVALUATING = [
    "xp.average(i), xp.average(m, 1, v * v), xp.average(f, weights=i), xp.average(i, 0, [1, 2, 3])",
    "xp.average(t, (2, 1), i.T, returned=True, keepdims=True)",
    "xp.cov(m, fweights=[1, 2, 3, 1]), xp.cov(m, aweights=v * v, fweights=i[0] + 1)",
    "xp.nanargmax(gaps, 0), xp.nanargmin(gaps), xp.nanargmax(i, 1, keepdims=True)",
    "xp.quantile(f, 0.3), xp.quantile(f, [0.3]), xp.quantile(i, w / 2, 0, keepdims=True)",
    'xp.quantile(m, 0.5, 1, method="inverted_cdf", weights=i + 1)',
    "xp.bincount(i.ravel()), xp.bincount(i[0], v, minlength=9)",
    "xp.bincount(b[0]), xp.bincount(i[0, :0]), xp.bincount(i[0, :0], v[:0], minlength=2)",
    "xp.histogram(long)",
    "xp.histogram(i, 4, weights=m)",
    "xp.histogram(f, 5, density=True, weights=f * f)",
    'xp.histogram(long, "auto")',
    "xp.histogram(long, xp.sort(v), density=True)",
    "xp.histogram(small, 3, (small.min(), 50.5), weights=i)",
    "xp.histogram(xp.arange(101) / 100, 100)",
    "xp.histogram(xp.ones(3))",
    "xp.histogram(empty)",
]
REFUSED = [
    ("xp.var(m, 2)", "axis 2"),
    ("xp.std(m, ddof=1, correction=1)", "only one"),
    ("xp.average(m, weights=v)", "need an axis"),
    ("xp.average(m, 0, v)", "don't fit"),
    ("xp.average(v, weights=[1, -1, 0, 0])", "sum to zero"),
    ("xp.cov(t)", "two axes"),
    ("xp.cov(m, fweights=[1, 2, 3, 0.5])", "integers"),
    ("xp.cov(m, aweights=[1, 2, 3, -1])", "negative"),
    ("xp.quantile(m, 1.5)", "q must be in \\[0, 1\\]"),
    ("xp.percentile(m, [50, np.nan])", "q must be in \\[0, 100\\]"),
    ('xp.quantile(m, 0.5, method="middle")', "'middle'"),
    ("xp.quantile(empty, 0.5)", "no elements"),
    ("xp.bincount(i)", "vector"),
    ("xp.bincount(v)", "integers"),
    ("xp.bincount(i[0] - 9)", "negative"),
    ("xp.bincount(i[0], w)", "weights have shape"),
    ("xp.histogram(gaps)", "not finite"),
    ("xp.histogram(v, [2, 1])", "monotonically"),
]


@pytest.mark.parametrize("expression", LAZY)
def test_is_lazy_and_agrees_with_numpy(expression):
    assert_lazy(expression)
    assert_agrees(expression)


@pytest.mark.parametrize("expression", EVALUATING)
def test_agrees_with_numpy(expression):
    assert_agrees(expression)


@pytest.mark.parametrize(("expression", "message"), REFUSED)
def test_bad_arguments_raise_at_once(expression, message):
    assert_refused(expression, message)


METHODS = [
    "linear",
    "lower",
    "higher",
    "nearest",
    "midpoint",
    "hazen",
    "weibull",
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "median_unbiased",
    "normal_unbiased",
]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("values", ["long", "long[:8]", "i", "v[:1]"])
def test_quantile_methods(values, method):
    assert_agrees(f"xp.quantile({values}, np.arange(33) / 32, method={method!r})")


def test_variance_does_not_cancel(platform):
    x = 1e9 + np.random.default_rng(0).normal(size=(1000, 2))
    np.testing.assert_allclose(lt.var(x, axis=0).numpy(), (x - 1e9).var(axis=0), rtol=1e-9)


def test_half_precision_variance_does_not_overflow():
    assert lt.std(lt.asarray([-300, 300] * 100, dtype=np.float16)).numpy() == 300


def test_histograms_count_on_every_platform(platform):
    x = np.random.default_rng(0).normal(size=5000)
    counts = lt.histogram(lt.asarray(x) * 2, 20, (-3, 3))[0]
    np.testing.assert_array_equal(counts.numpy(), np.histogram(x * 2, 20, (-3, 3))[0])


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("xp.nanargmax(gaps, 1)", ValueError, "nothing but NaN"),
        ("xp.quantile(m, w)", ValueError, "q must be in"),
        ("xp.average(v, weights=v * 0)", ZeroDivisionError, "sum to zero"),
    ],
)
def test_a_bad_computed_value_raises_at_the_call(expression, error, message):
    with pytest.raises(error, match=message):
        evaluate(expression, lt)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_results_that_no_element_decides_keep_the_pin():
    x = lt.ones((2, 2), device="host")
    results = [lt.median(x[:0]), lt.histogram(x)[1], lt.isin(x, []), lt.fft.fft(x[:0])]
    assert {each.device for each in (*results, lt.linalg.matrix_power(x, 0))} == {"host"}
