"""Discrete Fourier transforms, which the platform's library computes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...ops.library import Routine
from ...ops.pointwise import cast
from ...runtime.types import DType, Shape, unrounded
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, DTypeLike, axis_of, deliver, integers
from ..arrays.creation import asarray, zeros
from ..arrays.ranges import arange
from ..elementwise.composed import where
from ..shapes.repetition import roll
from ..shapes.views import moveaxis
from ..statistics.moments import floating
from .spectra import transformed

Integers: TypeAlias = Sequence[int] | None

_OPPOSITE: dict[str | None, str] = {None: "forward", "backward": "forward", "forward": "backward"}


def _fft(xp: Any, x: Any, lengths: Shape, norm: str | None) -> Any:
    return transformed("fft", xp, x, lengths, norm)


def _ifft(xp: Any, x: Any, lengths: Shape, norm: str | None) -> Any:
    return transformed("ifft", xp, x, lengths, norm)


def _rfft(xp: Any, x: Any, lengths: Shape, norm: str | None) -> Any:
    return transformed("rfft", xp, x, lengths, norm)


def _irfft(xp: Any, x: Any, lengths: Shape, norm: str | None, is_spare: bool = False) -> Any:
    return transformed("irfft", xp, x, lengths, norm, is_spare)


def _transform(
    routine: Callable[..., Any],
    a: ArrayLike,
    given: Sequence[int | None] | None,
    axes: Integers,
    norm: str | None,
    out: Any,
) -> Tensor:
    """One of the four routines over some axes, each cut or padded to its given length."""
    x, name = asarray(a), routine.__name__.strip("_")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{name}: norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    if axes is None:
        axes = range(-(x.ndim if given is None else len(given)), 0)
    axes = [axis_of(name, axis, x.shape) for axis in integers(name, axes)]
    lengths = _lengths(name, [x.shape[axis] for axis in axes], given)
    if not axes and routine in (_rfft, _irfft):
        raise IndexError(f"{name}: needs at least one axis")
    if not axes and out is None:
        return x
    if len(set(axes)) == len(axes):
        return deliver(name, (_over(routine, x, lengths, axes, norm) if axes else x)._node, out)
    *others, last = zip(lengths, axes, strict=True)
    outer = _ifft if routine in (_ifft, _irfft) else _fft
    steps = [*((outer, *step) for step in others), (routine, *last)]
    for each, length, axis in steps if routine is _irfft else reversed(steps):
        x = _over(each, x, (length,), (axis,), norm)
    return deliver(name, x._node, out)


def _lengths(name: str, extents: list[int], given: Sequence[int | None] | None) -> Shape:
    """The number of points along each axis. `None` is the default, and -1 the axis's own."""
    given = [None] * len(extents) if given is None else given
    if len(given) != len(extents):
        raise ValueError(f"{name}: {len(given)} lengths were given for {len(extents)} axes")
    lengths = [
        extent if n is None or n == -1 else operator.index(n)
        for n, extent in zip(given, extents, strict=True)
    ]
    if name == "irfft" and extents and given[-1] is None:
        lengths[-1] = 2 * (extents[-1] - 1)
    if any(length < 1 for length in lengths):
        raise ValueError(f"{name}: needs at least one point along each axis, not {lengths}")
    return tuple(lengths)


def _one_axis(
    routine: Callable[..., Any], a: ArrayLike, n: int | None, axis: int, norm: str | None, out: Any
) -> Tensor:
    if n is not None and n < 1:
        raise ValueError(f"{routine.__name__.strip('_')}: needs at least one point, not {n}")
    return _transform(routine, a, [n], [axis], norm, out)


def _over(
    routine: Callable[..., Any], x: Tensor, lengths: Shape, axes: Sequence[int], norm: str | None
) -> Tensor:
    if routine is _rfft and x.dtype.kind == "c":
        raise TypeError(f"rfft: needs real input, not {x.dtype}")
    last = tuple(range(x.ndim - len(axes), x.ndim))
    # Even a view that moves nothing would have the result copied.
    source = (x if tuple(axes) == last else moveaxis(x, axes, last))._node
    inner, dtype = _dtypes(routine, x.dtype, len(axes))
    shape = (*lengths[:-1], lengths[-1] // 2 + 1) if routine is _rfft else lengths
    if source.size:
        node = Routine(routine, [cast(source, inner)], [len(axes)], shape, dtype, (lengths, norm))
        found = Tensor._of(node)
    else:
        found = zeros(source.shape[: -len(axes)] + shape, dtype, device=x.device)
    return found if tuple(axes) == last else moveaxis(found, last, axes)


@functools.cache
def _dtypes(routine: Callable[..., Any], given: DType, count: int) -> tuple[DType, DType]:
    """What a routine takes over some number of axes, and what it gives."""
    inner = unrounded(floating(given))
    pairs = np.result_type(inner, 1j)
    if routine is not _irfft:
        return inner, pairs
    return pairs, floating(given) if count == 1 and given.kind != "c" else np.finfo(pairs).dtype


def fft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """The discrete Fourier transform along one axis, cut or padded to `n` points."""
    return _one_axis(_fft, a, n, axis, norm, out)


def ifft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """The inverse of `fft`."""
    return _one_axis(_ifft, a, n, axis, norm, out)


def rfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """The transform of a real signal, at its `n // 2 + 1` frequencies that aren't negative."""
    return _one_axis(_rfft, a, n, axis, norm, out)


def irfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """The inverse of `rfft`: a real signal of `n` points."""
    return _one_axis(_irfft, a, n, axis, norm, out)


def hfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """The real transform of a Hermitian signal, given its first half."""
    return irfft(asarray(a).conj(), n, axis, _OPPOSITE.get(norm, norm), out)


def ihfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """The inverse of `hfft`."""
    return deliver("ihfft", rfft(a, n, axis, _OPPOSITE.get(norm, norm)).conj()._node, out)


def fft2(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """`fft` along the last two axes, or along `axes`, with lengths `s`."""
    return _transform(_fft, a, s, axes, norm, out)


def ifft2(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """The inverse of `fft2`."""
    return _transform(_ifft, a, s, axes, norm, out)


def rfft2(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """`fft2` of a real signal, with half the frequencies of the last axis."""
    return _transform(_rfft, a, s, axes, norm, out)


def irfft2(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """The inverse of `rfft2`."""
    return _transform(_irfft, a, s, axes, norm, out)


def fftn(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = None,
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """`fft` along every axis, or along `axes`, with lengths `s`."""
    return _transform(_fft, a, s, axes, norm, out)


def ifftn(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = None,
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """The inverse of `fftn`."""
    return _transform(_ifft, a, s, axes, norm, out)


def rfftn(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = None,
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """`fftn` of a real signal, with half the frequencies of the last axis."""
    return _transform(_rfft, a, s, axes, norm, out)


def irfftn(
    a: ArrayLike,
    s: Integers = None,
    axes: Integers = None,
    norm: str | None = None,
    out: Any = None,
) -> Tensor:
    """The inverse of `rfftn`."""
    return _transform(_irfft, a, s, axes, norm, out)


def _points(name: str, n: int) -> int:
    if not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"{name}: n must be a positive integer, not {n!r}")
    return int(n)


def fftfreq(n: int, d: ArrayLike = 1.0, device: Any = None, *, dtype: DTypeLike = None) -> Tensor:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    cycles = arange(_points("fftfreq", n), device=device)
    return _frequencies(where(cycles <= (n - 1) // 2, cycles, cycles - n), n, d, dtype)


def rfftfreq(n: int, d: ArrayLike = 1.0, device: Any = None, *, dtype: DTypeLike = None) -> Tensor:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(arange(_points("rfftfreq", n) // 2 + 1, device=device), n, d, dtype)


def _frequencies(cycles: Tensor, n: int, spacing: Any, dtype: DTypeLike) -> Tensor:
    found: Tensor = cycles * (1.0 / (n * spacing))
    return found if dtype is None else found.astype(dtype)


def _shifted(x: Tensor, axes: int | Integers, direction: int) -> Tensor:
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim, "axes", True)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes) if axes else x.copy()


def fftshift(x: ArrayLike, axes: int | Integers = None) -> Tensor:
    """A spectrum with its zero frequency moved to the middle of some axes, by default all."""
    return _shifted(asarray(x), axes, 1)


def ifftshift(x: ArrayLike, axes: int | Integers = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(asarray(x), axes, -1)
