"""Folds of folds, whose terms a GPU computes in a kernel of their own."""

import numpy as np

import lazytensor as lt


def test_a_sum_over_pairs(scheduled_platform):
    def totals(x):
        apart = x[:, None] - x
        squares = (apart**2).sum(-1)
        both = (apart * squares[..., None]).sum(1) - (apart**3).sum(0)
        return (1 / (1 + squares)).sum(), (both * x).sum(0), squares.min(1).max()

    x = np.random.default_rng(0).random((701, 3))
    for k, expected in enumerate(totals(x)):
        np.testing.assert_allclose(totals(lt.asarray(x))[k], expected, rtol=1e-12)


def test_both_orders_of_a_pair_share_their_work():
    def both_ways(x):
        apart = x[:, None] - x
        terms = apart * (1 / (1 + apart * apart))
        return terms.sum(0) - 3 * terms.sum(1)

    x = np.random.default_rng(1).random(300)
    with lt.use_platform("native"):
        found = both_ways(lt.asarray(x))
        assert sum(kernel.source.count(" / v") for kernel in lt.plan(found).kernels) == 1
        np.testing.assert_allclose(found, both_ways(x), atol=1e-11)
