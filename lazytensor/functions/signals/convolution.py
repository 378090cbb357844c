"""Sums of products of one vector with every window of another."""

from __future__ import annotations

from ...ops.correlation import Correlation
from ...ops.pointwise import cast
from ...runtime.types import unrounded
from ...tensor.promotion import common_dtype
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike
from ..arrays.creation import array

__all__ = ["convolve", "correlate"]

_MODES = {"valid": 0, "same": 1, "full": 2, 0: 0, 1: 1, 2: 2}


def _vectors(name: str, *given: ArrayLike) -> list[Tensor]:
    a, v = (array(each, copy=None, ndmin=1) for each in given)
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError(f"{name}: needs two vectors with elements, not {a.shape} and {v.shape}")
    return [a, v]


def _correlated(name: str, signal: Tensor, taps: Tensor, mode: str) -> Tensor:
    """For a signal that is at least as long as the taps."""
    if mode not in _MODES:
        error = ValueError if isinstance(mode, str | int) else TypeError
        raise error(f"{name}: mode is 'full', 'same' or 'valid', not {mode!r}")
    spare, dtype = taps.size - 1, common_dtype(signal._node, taps._node)
    before = (0, taps.size // 2, spare)[_MODES[mode]]
    left, right = (cast(each._node, unrounded(dtype)) for each in (signal, taps))
    node = Correlation(left, right, before, signal.size + spare * (_MODES[mode] - 1))
    return Tensor._of(cast(node, dtype))


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """The sums of `a[i - k] * v[k]`.

    They are for each `i` at which the two overlap, at which one covers the other (`valid`), or
    for as many as the longer has elements (`same`).
    """
    signal, taps = sorted(_vectors("convolve", a, v), key=len, reverse=True)
    return _correlated("convolve", signal, taps[::-1], mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    """The sums of `a[i + k] * conj(v[k])`, with the modes of `convolve`."""
    first, second = _vectors("correlate", a, v)
    second = second.conj() if second.dtype.kind == "c" else second
    if first.size < second.size:
        return _correlated("correlate", second, first, mode)[::-1].copy()
    return _correlated("correlate", first, second, mode)
