"""Puts a border round an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops.coordinates import replaced, whole
from ...ops.movement import broadcast_to, crop
from ...ops.node import Op
from ...ops.patchwork import Concat, Pad
from ...runtime.types import Shape
from ...tensor.layout import ordered
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, axis_of
from ..arrays.creation import asarray
from ..dispatch.fallback import call_numpy
from .repetition import repeated
from .views import broadcast_to as broadcast_view

__all__ = ["pad"]

_COPYING_MODES = ("edge", "wrap", "reflect", "symmetric")


def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Tensor:
    """The array with a border of some width before and after each axis.

    The modes `constant` (with `constant_values`), `empty`, `edge`, `wrap`, `reflect` and
    `symmetric` are lazy. NumPy computes the others.
    """
    if mode in ("constant", "empty") and set(kwargs) <= {"constant_values"}:
        node = node_of(array)
        values = kwargs.get("constant_values", 0)
        return ordered(
            Tensor._of(_constant(node, _widths(pad_width, node.shape), values)), "A", array
        )
    if mode not in _COPYING_MODES or kwargs not in ({}, {"reflect_type": "even"}):
        return call_numpy(np.pad, array, pad_width, mode, **kwargs)  # type: ignore[no-any-return]
    node = node_of(array)
    for axis, (before, after) in enumerate(_widths(pad_width, node.shape)):
        if before or after:
            if not node.shape[axis]:
                raise ValueError(f"pad: axis {axis} is empty, so mode {mode!r} can't extend it")
            sides = [_border(node, axis, mode, before, -1), _border(node, axis, mode, after, 1)]
            node = Concat([part for part in (sides[0], node, sides[1]) if part], axis)
    return ordered(Tensor._of(node), "A", array)


def _widths(given: Any, shape: Shape) -> list[tuple[int, int]]:
    if isinstance(given, dict):
        named = {axis_of("pad", axis, shape): width for axis, width in given.items()}
        given = [np.broadcast_to(named.get(axis, 0), 2) for axis in range(len(shape))]
    widths = np.asarray(given)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad: the widths must be integers, not {widths.dtype}")
    if (widths < 0).any():
        raise ValueError(f"pad: the widths {widths.tolist()} include a negative one")
    try:
        return [(a, b) for a, b in np.broadcast_to(widths, (len(shape), 2)).tolist()]
    except ValueError:
        raise ValueError(f"pad: the widths {widths.tolist()} don't fit shape {shape}") from None


def _constant(node: Op, widths: list[tuple[int, int]], values: Any) -> Op:
    wraps = type(values) is int and node.dtype.kind == "u"
    fill = node_of(np.asarray(values) if wraps else values, node.dtype)
    if not fill.shape:
        return Pad(node, widths, fill) if node.shape else node
    fills = broadcast_view(asarray(fill), (node.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        for side, width in enumerate([(before, 0), (0, after)]):
            if any(width):
                one = [width if k == axis else (0, 0) for k in range(node.ndim)]
                node = Pad(node, one, fills[axis, side]._node)
    return node


def _border(node: Op, axis: int, mode: str, width: int, side: int) -> Op | None:
    """What lies before an axis (`side` -1) or after it (`side` 1)."""
    if not width:
        return None
    extent = node.shape[axis]
    forward = range(extent)[::side]
    if mode == "edge" or extent == 1:
        shape = replaced(node.shape, axis, width)
        return broadcast_to(_part(node, axis, forward[-1:]), shape)
    # One period of the positions that are met on the way outwards from the array's end.
    runs = {
        "wrap": [forward],
        "symmetric": [forward[::-1], forward],
        "reflect": [forward[-2::-1], forward[1:]],
    }[mode]
    if width <= len(runs[0]):
        return _part(node, axis, runs[0][:width][::side])
    period = Concat([_part(node, axis, run) for run in runs], axis)
    cycle = repeated(period, axis, -(-width // period.shape[axis]), each=False)
    return _part(cycle, axis, range(width)[::side])


def _part(node: Op, axis: int, span: range) -> Op:
    return crop(node, replaced(whole(node.shape), axis, span))
