"""`plan` says when a large draw could have been lazy."""

import pytest

import lazytensor as lt


@pytest.mark.parametrize(
    ("draw", "is_noted"),
    [
        (lambda: lt.random.default_rng(0).normal(size=10**6), True),
        (lambda: lt.random.default_rng(0).normal(lt.zeros(10**6)).sum(), True),
        (lambda: lt.random.RandomState(0).rand(10**6) * 2, True),
        (lambda: lt.random.default_rng(0).normal(size=10) * 2, False),
        (lambda: lt.random.default_rng(0).uniform(size=10**6), False),
        (lambda: lt.random.counter_rng(0).normal(size=10**6), False),
    ],
)
def test_a_large_draw_on_the_host_is_noted(draw, is_noted):
    assert ("counter_rng(seed)" in repr(lt.plan(draw()))) == is_noted
