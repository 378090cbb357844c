"""`fft`, against NumPy."""

import numpy as np
import pytest

import lazytensor as lt
from tests.functions.expressions import (
    assert_agrees,
    assert_lazy,
    assert_refused,
)

LAZY = [
    'xp.fft.fft(t), xp.fft.fft(z, 7, 0), xp.fft.ifft(z, 3, norm="ortho")',
    "xp.fft.fft(i), xp.fft.fft(f)",
    'xp.fft.rfft(long), xp.fft.rfft(f, 9, 0, "forward"), xp.fft.rfft(b), xp.fft.fft(empty)',
    "xp.fft.irfft(z), xp.fft.irfft(z, 7), xp.fft.irfft(f, 3, 0), xp.fft.irfft(h)",
    'xp.fft.hfft(z), xp.fft.hfft(z, 5, 0, "ortho")',
    'xp.fft.ihfft(m), xp.fft.ihfft(f, norm="forward")',
    "xp.fft.fftn(t), xp.fft.ifftn(t, (5, -1), (2, 0)), xp.fft.fft2(t), xp.fft.ifft2(z, (2, 6))",
    "xp.fft.rfftn(t), xp.fft.rfft2(t, axes=(2, 0))",
    "xp.fft.irfftn(z, (4, 5), (0, 1)), xp.fft.irfft2(z)",
    "xp.fft.fftn(m, axes=(0, 0)), xp.fft.rfftn(m, (3, 4), (1, 1))",
    "xp.fft.irfftn(z, (5, 6), (1, 1))",
    "xp.fft.fftfreq(8), xp.fft.fftfreq(5, 0.1), xp.fft.rfftfreq(7, d=w[0]), xp.fft.rfftfreq(1)",
    "xp.fft.fftshift(t), xp.fft.ifftshift(t), xp.fft.fftshift(m, 0), xp.fft.ifftshift(t, (1, -1))",
]
REFUSED = [
    ("xp.fft.fft(v, 0)", "at least one point"),
    ("xp.fft.fft(v, -1)", "at least one point"),
    ("xp.fft.fft(empty, axis=0)", "at least one point"),
    ("xp.fft.irfft(v[:1])", "at least one point"),
    ("xp.fft.fft(v, axis=1)", "axis 1"),
    ("xp.fft.rfft(z)", "real input"),
    ('xp.fft.fft(v, norm="unit")', "'unit'"),
    ("xp.fft.fftn(m, (2, 2), (0,))", "2 lengths"),
    ("xp.fft.fftfreq(2.5)", "integer"),
]


@pytest.mark.parametrize("expression", LAZY)
def test_is_lazy_and_agrees_with_numpy(expression):
    assert_lazy(expression)
    assert_agrees(expression)


@pytest.mark.parametrize(("expression", "message"), REFUSED)
def test_bad_arguments_raise_at_once(expression, message):
    assert_refused(expression, message)


def test_read_value_transforms_one_lane():
    x = lt.random.default_rng(0).random((64, 10**10))
    assert lt.fft.rfft(x, axis=0).read_value((3, 999)) == np.fft.rfft(x[:, 999].numpy())[3]


def test_routines_run_on_every_platform(platform):
    assert_agrees("xp.fft.fft(f), xp.fft.ifftn(t), xp.fft.rfft2(t, (4, 5)), xp.fft.rfft(long)")
    assert_agrees("xp.fft.irfft(z), xp.fft.irfft(z, 5), xp.fft.irfft2(z, (2, 12), norm='ortho')")
