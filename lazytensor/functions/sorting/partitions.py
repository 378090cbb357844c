"""Putting elements partly in order, or in the order of several keys."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ops.library import Routine
from ...ops.pointwise import cast
from ...runtime.types import INT64
from ...tensor.layout import following
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, axis_of
from ..arrays.creation import asarray, zeros
from ..shapes.taking import take_along_axis
from ..shapes.views import moveaxis
from .ordering import _argsort, _sort, argsort, comparable

__all__ = ["argpartition", "lexsort", "partition"]


def _partition(xp: Any, lanes: Any, kth: tuple[int, ...]) -> Any:
    return np.partition(lanes, kth) if xp is np else _sort(xp, lanes)


def _argpartition(xp: Any, lanes: Any, kth: tuple[int, ...]) -> Any:
    return np.argpartition(lanes, kth) if xp is np else _argsort(xp, lanes)


def _partitioned(
    routine: Callable[..., Any], x: Tensor, kth: ArrayLike, axis: int | None, kind: str, order: None
) -> Tensor:
    name = routine.__name__.strip("_")
    if kind != "introselect" or order is not None:
        raise ValueError(f"{name}: kind is 'introselect', and a tensor has no fields to order by")
    x = x.reshape(-1) if axis is None else x
    axis, places = axis_of(name, axis or 0, x.shape), np.asarray(kth)
    if places.dtype.kind not in "iu" or places.ndim > 1:
        error = ValueError if places.dtype.kind in "biu" else TypeError
        raise error(f"{name}: kth is an integer or a list of them, not {kth!r}")
    extent, options = x.shape[axis], (tuple(places.ravel().tolist()),)
    if x.size and not all(-extent <= k < extent for k in options[0]):
        raise ValueError(f"{name}: kth {kth} is out of bounds for an axis of size {extent}")
    dtype = x.dtype if routine is _partition else INT64
    node = cast(moveaxis(x, axis, -1)._node, comparable(x.dtype))
    if x.size and places.size:
        node = Routine(routine, [node], [1], (extent,), comparable(dtype), options)
        node.varies = True
    found = Tensor._of(cast(node, dtype))
    return found if axis == x.ndim - 1 else moveaxis(found, -1, axis).copy()


def partition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> Tensor:
    """A copy whose `kth` elements are as if sorted, with none larger before or smaller after."""
    x = asarray(a)
    found = _partitioned(_partition, x, kth, axis, kind, order)
    return found if axis is None else following(found, x)


def argpartition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> Tensor:
    """Positions along one axis that `partition` it."""
    x = asarray(a)
    return _partitioned(_argpartition, x if x.ndim else x.reshape(1), kth, axis, kind, order)


def lexsort(keys: Sequence[ArrayLike], axis: int = -1) -> Tensor:
    """The positions along one axis that put it in order of the last key, ties by the one before."""
    columns = [asarray(key) for key in keys]
    if not columns:
        raise TypeError("lexsort: needs at least one key")
    first, *others = columns
    if any(key.shape != first.shape for key in others):
        raise ValueError(f"lexsort: the keys' shapes differ: {[key.shape for key in columns]}")
    if not first.ndim:
        axis_of("lexsort", axis, (1,))
        return result(zeros((), INT64)._node)
    order = argsort(first, axis_of("lexsort", axis, first.shape))
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order
