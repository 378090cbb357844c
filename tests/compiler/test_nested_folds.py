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
