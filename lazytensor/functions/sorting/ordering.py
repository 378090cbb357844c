"""Putting elements in order, and finding them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.library import Routine
from ...ops.pointwise import cast
from ...runtime import pool
from ...runtime.settings import settings
from ...runtime.threads import share
from ...runtime.types import BOOL, INT64, Array, DType, kind, unrounded
from ...tensor.operands import node_of
from ...tensor.positions import true_coordinates, true_offsets
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, Axes, axis_of
from ..arrays.creation import asarray
from ..shapes.joining import stack
from ..shapes.views import moveaxis

__all__ = ["argsort", "argwhere", "count_nonzero", "flatnonzero", "nonzero", "sort"]

# The shortest lanes that repay a second thread, and packing their positions into their keys.
_LEAST_PARTED, _LEAST_PACKED = 1 << 17, 1 << 10


def _sort(xp: Any, lanes: Any) -> Any:
    if lanes.dtype.kind in ("c" if xp is np else "fc"):
        return xp.take_along_axis(lanes, _argsort(xp, lanes), -1)
    if xp is not np:
        return xp.sort(lanes, axis=-1)
    ordered = _in_threads(pool.copy(lanes))
    # NumPy's quick sort is unstable, and only the signs of zeros can show that.
    if lanes.dtype.kind == "f" and not ordered.all():
        ordered[ordered == 0] = lanes[lanes == 0]
    return ordered


def _in_threads(lanes: Array) -> Array:
    """Sorts in place. A long lane is first parted at its median, and those halves at theirs."""
    parts, most = [lanes], settings.threads if lanes.shape[-1] == lanes.size else 1

    def halve(k: int, _: int) -> None:
        parts[k].partition(parts[k].shape[-1] // 2)

    while 2 * len(parts) <= most and parts[0].size >= _LEAST_PARTED and lanes.itemsize >= 4:
        share(halve, len(parts), len(parts))
        parts = [half for part in parts for half in np.split(part, [part.shape[-1] // 2], -1)]
    share(lambda k, _: parts[k].sort(), len(parts), len(parts))
    return lanes


def _argsort(xp: Any, lanes: Any) -> Any:
    if xp is np and (
        lanes.dtype.kind == "c" or lanes.itemsize < 4 or lanes.shape[-1] < _LEAST_PACKED
    ):
        return np.argsort(lanes, axis=-1, kind="stable")
    if xp is np:
        return _packed_order(_keys(lanes))
    if lanes.dtype.kind != "c":
        return xp.argsort(_keys(lanes), axis=-1, kind="stable")
    # By which parts are NaN, then by the real part, then by the imaginary part.
    order = _argsort(xp, lanes.imag)
    for keys in (lanes.real, 2 * xp.isnan(lanes.real) + xp.isnan(lanes.imag)):
        order = xp.take_along_axis(order, _argsort(xp, xp.take_along_axis(keys, order, -1)), -1)
    return order


def _packed_order(keys: Array) -> Array:
    """The stable order, from a quick sort of each key's leading bits with its position."""
    width, least = (keys.shape[-1] - 1).bit_length(), keys.min()
    dropped = max((int(keys.max()) - int(least)).bit_length() + width - 64, 0)
    packed = np.subtract(keys, least, dtype=np.uint64, casting="unsafe", order="C")
    packed >>= dropped
    packed <<= width
    packed |= np.arange(keys.shape[-1], dtype=np.uint64)
    order: Array = (_in_threads(packed) & (2**width - 1)).view(INT64)
    if dropped:
        packed >>= width
        follows = np.zeros(keys.shape, BOOL)
        follows[..., 1:] = packed[..., 1:] == packed[..., :-1]
        tied = np.nonzero(follows | np.roll(follows, -1, -1))
        places, runs = order[tied], np.cumsum(~follows[tied])
        order[tied] = places[np.lexsort((keys[(*tied[:-1], places)], runs))]
    return order


def _keys(values: Array) -> Array:
    """Integers in the order of some values. All NaNs are equal, as are both zeros."""
    if values.dtype.kind != "f":
        return values
    signed = np.dtype(f"i{values.dtype.itemsize}")
    infinity = int(np.array(np.inf, values.dtype).view(signed))
    bits = values.view(signed)
    size: Array = np.minimum(bits & np.iinfo(signed).max, infinity + 1)
    size *= 1 - 2 * ((bits < 0) & (size <= infinity)).view(np.int8)
    return size


def comparable(dtype: DType) -> DType:
    """A dtype that keeps the order of this one, and that every library sorts."""
    return np.dtype(np.uint8) if dtype == BOOL else unrounded(dtype)


def _reversed(x: Tensor) -> Tensor:
    """Values in the opposite order, with NaN still last. Doing it twice changes nothing."""
    return -x if kind(x.dtype) in "fc" else ~x


def _ordered(
    routine: Callable[..., Any], x: Tensor, axis: int | None, dtype: DType | None
) -> Tensor:
    x = x.reshape(-1) if axis is None else x
    axis = axis_of(routine.__name__.strip("_"), axis or 0, x.shape)
    keys = cast(moveaxis(x, axis, -1)._node, comparable(x.dtype))
    node = Routine(routine, [keys], [1], keys.shape[-1:], dtype or keys.dtype) if x.size else keys
    ordered = Tensor._of(cast(node, dtype or x.dtype))
    return ordered if axis == x.ndim - 1 else moveaxis(ordered, -1, axis).copy()


def _check_options(name: str, kind: str | None, order: object) -> None:
    if kind is not None and kind[:1].lower() not in ("q", "m", "h", "s"):
        raise ValueError(f"{name}: kind is quicksort, mergesort, heapsort or stable, not {kind!r}")
    if order is not None:
        raise ValueError(f"{name}: order names fields, which a tensor does not have")


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool | None = False,
) -> Tensor:
    """A copy in order along one axis, with NaN last. Every `kind` of sort is stable."""
    _check_options("sort", kind, order)
    if descending:
        return _reversed(_ordered(_sort, _reversed(asarray(a)), axis, None))
    return _ordered(_sort, asarray(a), axis, None)


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool | None = False,
) -> Tensor:
    """The positions along one axis that put it in order. Equal elements keep their order."""
    _check_options("argsort", kind, order)
    x = asarray(a)
    x = x if x.ndim else x.reshape(1)
    return _ordered(_argsort, _reversed(x) if descending else x, axis, INT64)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements along some axes are other than zero."""
    return asarray(a).astype(BOOL).sum(axis, keepdims=keepdims)


def flatnonzero(a: ArrayLike) -> Tensor:
    """The row-major offsets of the elements other than zero. It evaluates `a != 0`."""
    return Tensor._of(true_offsets(cast(node_of(a), BOOL)))


def _coordinates(x: Tensor) -> list[Tensor]:
    return [*map(Tensor._of, true_coordinates(cast(x._node, BOOL)))]


def nonzero(a: ArrayLike) -> tuple[Tensor, ...]:
    """For each axis, the coordinates of the elements other than zero. It evaluates `a != 0`."""
    x = asarray(a)
    if not x.ndim:
        raise ValueError("nonzero: a 0-d tensor has no coordinates: use atleast_1d first")
    return tuple(_coordinates(x))


def argwhere(a: ArrayLike) -> Tensor:
    """A row of coordinates for each element other than zero. It evaluates `a != 0`."""
    x = asarray(a)
    return stack(_coordinates(x)).T[:, : x.ndim]
