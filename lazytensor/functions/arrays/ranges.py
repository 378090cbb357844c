"""Evenly spaced values and grids of them, computed from each element's position."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np

from ...ops.leaves import Linear
from ...ops.origin import called
from ...runtime import versions
from ...runtime.types import INT64, kind, unrounded
from ...tensor.deferral import FUNCTION, Function, deferring
from ...tensor.devices import Device, pinned
from ...tensor.layout import following
from ...tensor.operands import operand
from ...tensor.promotion import common_dtype
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, DTypeLike, ShapeLike, dtype_named, dtype_of, shape_of
from ..elementwise.composed import where
from ..elementwise.named import floor
from ..shapes.joining import stack
from ..shapes.views import broadcast_arrays, broadcast_to, moveaxis
from .creation import asarray, zeros

__all__ = [
    "arange",
    "fromfunction",
    "indices",
    "ix_",
    "linspace",
    "logspace",
    "meshgrid",
    "mgrid",
    "ogrid",
]


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike = None,
    *,
    device: Device = None,
) -> Tensor:
    """Values from `start` up to but not including `stop`, `step` apart."""
    if stop is None:
        start, stop = 0, start
    if stop is None:
        raise TypeError("arange: needs a stop")
    given = [0 if start is None else start, stop, 1 if step is None else step]
    given = [each.numpy()[()] if isinstance(each, Tensor) else each for each in given]
    wanted = dtype_of(dtype) or dtype_named(np.result_type(INT64, *map(np.asarray, given)))
    start, stop, step = (int(each) if isinstance(each, np.integer) else each for each in given)
    if not step:
        raise ZeroDivisionError("arange: the step is zero")
    span = (stop - start) / step
    if wanted.kind == "b" or isinstance(span, complex):
        return asarray(np.arange(start, stop, step, dtype=wanted), device=device)
    if not math.isfinite(span):
        raise ValueError(f"arange: there is no length from {start} to {stop} in steps of {step}")
    count = max(math.ceil(span), int(span == 0 and stop != start and math.copysign(1, span) > 0))
    if count <= 2:
        return asarray([start, start + step][:count], wanted, device=device)
    # As NumPy does, take the step from the first two values once they are in the dtype.
    ends = np.array([start, start + step], wanted).astype(unrounded(wanted))
    first, (delta,) = ends[0], np.diff(ends)
    position = Tensor._of(pinned(Linear(count), device))
    values = position.astype(ends.dtype, copy=False)
    values = values if delta == 1 else values * delta
    values = values if first == 0 and delta.real > 0 else values + first
    with np.errstate(all="ignore"):
        if first + delta != ends[1]:
            values = where(position == 1, ends[1], values)
    return values.astype(wanted, copy=False)


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Device = None,
) -> Tensor: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    retstep: Literal[True],
    dtype: DTypeLike = None,
    axis: int = 0,
    device: Device = None,
) -> tuple[Tensor, Tensor]: ...
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Device = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`; with `retstep`, their spacing too."""
    (count,) = shape_of("linspace", num)
    inner = common_dtype(operand(start), operand(stop), 1.0)
    lazy = isinstance(start, Tensor) or isinstance(stop, Tensor)
    convert: Any = asarray if lazy else np.asarray
    first, last = convert(start, inner), convert(stop, inner)
    intervals = count - 1 if endpoint else count
    with np.errstate(all="ignore"):
        delta = last - first
        if versions.LINSPACE_SPANS_INFINITIES:
            pick: Any = where if lazy else np.where
            delta = pick((first == last) & (abs(first) == math.inf), 0, delta).copy()
        step = delta / intervals if intervals > 0 else math.nan
    position = Tensor._of(pinned(Linear(count), device))[(..., *[None] * delta.ndim)]
    ramp = position.astype(inner)
    if intervals <= 0:
        values = ramp * delta
    elif lazy or np.all(step != 0):
        values = ramp * step
    else:
        values = ramp / intervals * delta
    values = following(values + first, values)
    if endpoint and count > 1:
        values = following(where(position == intervals, last, values), values)
    values = moveaxis(values, 0, axis) if axis else values
    if (wanted := dtype_of(dtype)) is not None:
        values = (floor(values) if kind(wanted) in "iu" else values).astype(wanted)
    return (values, asarray(step)[()]) if retstep else values


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of each value of `linspace`."""
    if np.ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
    values: Tensor = moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis)
    return values.astype(values.dtype if dtype is None else dtype)


def _along(vector: Tensor, axis: int, rank: int) -> Tensor:
    return vector.reshape([-1 if k == axis else 1 for k in range(rank)])


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """The coordinates of a grid, one array for each vector. They take no memory until stored."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [_along(asarray(x), axis, len(xi)) for x, axis in zip(xi, axes, strict=True)]
    return tuple(g.copy() if copy else g for g in (grids if sparse else broadcast_arrays(*grids)))


def indices(dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False) -> Any:
    """The coordinates of every element of a shape, stacked on a new first axis unless `sparse`."""
    ramps = [arange(extent, dtype=dtype) for extent in shape_of("indices", dimensions)]
    grids = meshgrid(*ramps, sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids) if grids else zeros(0, dtype)


def fromfunction(
    function: Callable[..., Any], shape: ShapeLike, *, dtype: DTypeLike = float, **kwargs: Any
) -> Any:
    """The result of calling a function with a tensor of coordinates for each axis."""
    extents = shape_of("fromfunction", shape)
    grids = indices(extents, dtype, sparse=True)
    return function(*(broadcast_to(grid, extents).copy() for grid in grids), **kwargs)


def ix_(*args: ArrayLike) -> tuple[Tensor, ...]:
    """Index vectors, each on its own axis, so that together they pick a grid."""
    vectors = [asarray(arg) for arg in args]
    if any(vector.ndim != 1 for vector in vectors):
        raise ValueError("ix_: every index must have one axis")
    vectors = [
        v.nonzero()[0] if v.dtype == bool else v if v.size else zeros(0, int) for v in vectors
    ]
    return meshgrid(*vectors, sparse=True, indexing="ij", copy=False)


class _Grid(Function):
    """Grids from slices, as in `mgrid[0:4, 0:1:5j]`. An imaginary step is a number of points."""

    def __init__(self, name: str, sparse: bool) -> None:
        self._name = name
        self._sparse = sparse

    def _grid(self, key: slice | tuple[slice, ...]) -> Any:
        with called(self._name):
            if isinstance(key, slice):
                spaced = isinstance(key.step, complex | np.complexfloating)
                return self._vector(key, float) if spaced else arange(key.start, key.stop, key.step)
            bounds = [each for part in key for each in (part.start or 0, part.stop, part.step or 1)]
            dtype = np.result_type(0, *(abs(each) for each in bounds))
            vectors = [self._vector(part, dtype) for part in key]
            grids = meshgrid(*vectors, sparse=self._sparse, indexing="ij")
            return grids if self._sparse else stack(grids)

    __getitem__ = deferring(_grid, FUNCTION)

    @staticmethod
    def _vector(part: slice, dtype: DTypeLike) -> Tensor:
        start, step = part.start or 0, 1 if part.step is None else part.step
        if isinstance(step, complex | np.complexfloating):
            count = int(abs(complex(step)))
            step = (part.stop - start) / max(count - 1, 1)
        else:
            count = max(math.ceil((part.stop - start) / step), 0)
        return arange(count, dtype=dtype) * step + start


mgrid = _Grid("mgrid", sparse=False)
ogrid = _Grid("ogrid", sparse=True)
