"""Functions that shift or repeat an array's elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops import table
from ...ops.coordinates import replaced
from ...ops.indexed import Gather, Repeats
from ...ops.movement import AxisMap, AxisView, Roll, reshape
from ...ops.node import MAX_SIZE, Op
from ...ops.origin import operation
from ...ops.pointwise import cast
from ...runtime.types import FLOAT64, INT64
from ...tensor.layout import ordered
from ...tensor.operands import node_of
from ...tensor.positions import summary
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, Axes, ShapeLike, axis_of, integers, shape_of

__all__ = ["repeat", "repeat_kv", "roll", "tile"]


def roll(a: ArrayLike, shift: Any, axis: Axes = None) -> Tensor:
    """The elements shifted along some axes, or along the flattened array, wrapping round."""
    source = node_of(a)
    node = reshape(source, (source.size,)) if axis is None else source
    axes = [axis_of("roll", k, node.shape) for k in integers("roll", 0 if axis is None else axis)]
    # NumPy truncates a shift such as `len(a) / 2`.
    shifts = tuple(map(int, shift if np.ndim(shift) else [shift]))
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: shifts {shifts} don't match axes {axis}")
    for k in range(len(axes) if len(shifts) == 1 else len(shifts)):
        node = Roll(node, shifts[k % len(shifts)], axes[k % len(axes)])
    return ordered(Tensor._of(reshape(node, source.shape)), "C" if axis is None else "K", a)


def repeated(node: Op, axis: int, count: int, each: bool) -> Op:
    """An axis `count` times as long: each element repeated in turn, or else the whole run."""
    if count == 1:
        return node
    shape, new = node.shape, axis + each
    sources = tuple((0, 1, k + (k >= new)) for k in range(node.ndim))
    spread = AxisView(node, AxisMap((*shape[:new], count, *shape[new:]), sources))
    return reshape(spread, replaced(shape, axis, shape[axis] * count))


def tile(A: ArrayLike, reps: ShapeLike) -> Tensor:
    """The whole array, repeated some number of times along each axis."""
    node, counts = node_of(A), shape_of("tile", reps)
    node = reshape(node, (1,) * (len(counts) - node.ndim) + node.shape)
    for axis, count in enumerate(counts, node.ndim - len(counts)):
        node = repeated(node, axis, count, each=False)
    return ordered(Tensor._of(node), "K" if set(counts) <= {1} else "C", A)


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    """Each element repeated along an axis. Counts decide the shape, so they are evaluated."""
    node = node_of(a)
    if axis is None or not node.shape:
        node = reshape(node, (node.size,))
    axis = axis_of("repeat", axis or 0, node.shape)
    counts = node_of(repeats, None if hasattr(repeats, "dtype") else INT64)
    if counts.size and counts.dtype.kind not in "biu":
        raise TypeError(f"repeat: the counts must be integers, not {counts.dtype}")
    if counts.ndim > 1 or counts.size not in (1, node.shape[axis]):
        raise ValueError(
            f"repeat: counts of shape {counts.shape} don't fit axis {axis} of shape {node.shape}"
        )
    if not counts.size:
        return Tensor._of(node)
    counts = cast(counts, INT64)
    if counts.size == 1:
        least = most = total = repeats if type(repeats) is int else counts.read().item()
    else:
        least, most, total = summary(counts, table.MINIMUM, table.MAXIMUM, table.ADD)
    if least < 0:
        raise ValueError("repeat: a count is negative")
    if least == most:
        return Tensor._of(repeated(node, axis, most, each=True))
    if most * counts.size > MAX_SIZE and summary(cast(counts, FLOAT64), table.ADD)[0] > MAX_SIZE:
        raise ValueError("repeat: the counts come to more than 2**62 elements")
    return Tensor._of(Gather(node, axis, [Repeats(counts, total)]))


@operation
def repeat_kv(x: ArrayLike, repeats: int) -> Tensor:
    """Each head of (batch, heads, length, width) repeated, as grouped-query attention needs."""
    node, (count,) = node_of(x), integers("repeat_kv", repeats)
    if node.ndim != 4:
        raise ValueError(f"repeat_kv: needs shape (batch, heads, length, width), not {node.shape}")
    if count < 0:
        raise ValueError(f"repeat_kv: repeats must be 0 or more, not {count}")
    return Tensor._of(repeated(node, 1, count, each=True))
