"""Tapers, which bring a signal's ends down to zero before a transform."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...runtime.types import kind
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike
from ..arrays.creation import asarray, ones
from ..arrays.ranges import arange
from ..elementwise import special
from ..elementwise.named import cos, sqrt

__all__ = ["bartlett", "blackman", "hamming", "hanning", "i0", "kaiser"]


def _window(points: float, height: Callable[[Tensor, float], Tensor]) -> Tensor:
    """`height(n, span)`, where `n` goes evenly from `-span` to `span`."""
    span = float(points) - 1
    return height(arange(-span, span + 1, 2), span) if span > 0 else ones(int(span == 0))


def bartlett(M: float) -> Tensor:
    """The triangular window of `M` points."""
    return _window(M, lambda n, span: 1 - abs(n) / span)


def blackman(M: float) -> Tensor:
    """Blackman's window of `M` points, a sum of three cosines."""
    return _window(
        M, lambda n, span: 0.42 + 0.5 * cos(math.pi * n / span) + 0.08 * cos(math.tau * n / span)
    )


def hamming(M: float) -> Tensor:
    """Hamming's window of `M` points, a raised cosine that ends at 0.08."""
    return _window(M, lambda n, span: 0.54 + 0.46 * cos(math.pi * n / span))


def hanning(M: float) -> Tensor:
    """Hann's window of `M` points, a raised cosine that ends at 0."""
    return _window(M, lambda n, span: 0.5 + 0.5 * cos(math.pi * n / span))


def kaiser(M: float, beta: ArrayLike) -> Tensor:
    """Kaiser's window of `M` points, which is narrower for a larger `beta`."""
    shape = asarray(beta, float)
    return _window(M, lambda n, span: i0(shape * sqrt(1 - (n / span) ** 2)) / i0(shape))


def i0(x: ArrayLike) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    values = asarray(x)
    if values.dtype.kind == "c":
        raise TypeError(f"i0 is not defined for {values.dtype}")
    # SciPy may take narrow integers as float32, which NumPy doesn't.
    values = values if kind(values.dtype) == "f" else values.astype(float)
    return asarray(special.i0(values)).astype(values.dtype, copy=False)
