"""The small graphs that derivatives and `vmap` are built of."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from ..functions.algebra.contraction import Term
from ..ops import table
from ..ops.coordinates import replaced, whole
from ..ops.movement import AxisMap, AxisView, broadcast_to, crop, reshape, transpose
from ..ops.node import Op
from ..ops.patchwork import Concat
from ..ops.pointwise import Dual, cast
from ..ops.reduction import Reduce
from ..runtime.types import DType, Shape, kind, unrounded
from ..tensor.intake import constant
from ..tensor.promotion import common_dtype


def is_inexact(node: Op) -> bool:
    """Whether a node's dtype has derivatives."""
    return kind(node.dtype) in "fc"


def zeros(shape: Shape, dtype: DType) -> Op:
    return broadcast_to(constant(0, dtype), shape)


def added(left: Op | None, right: Op) -> Op:
    return right if left is None else Dual(table.ADD, left.dtype, left, right)


def total(node: Op, axes: Sequence[int]) -> Op:
    """The sum over some axes, which stay, with length 1."""
    if not axes:
        return node
    return cast(Reduce(table.ADD, cast(node, unrounded(node.dtype)), axes, True), node.dtype)


def summed_to(node: Op, shape: Shape) -> Op:
    """The transpose of broadcasting from a shape."""
    padded = (*[1] * (node.ndim - len(shape)), *shape)
    return reshape(total(node, [k for k, n in enumerate(padded) if n != node.shape[k]]), shape)


def part(node: Op, axis: int, span: range) -> Op:
    """A range of one axis."""
    return crop(node, replaced(whole(node.shape), axis, span))


def with_axes(node: Op, axis: int, count: int) -> Op:
    """The node with new axes of length 1, from this one on."""
    spans = whole(node.shape)
    key = *spans[:axis], *[None] * count, *spans[axis:]
    return AxisView(node, AxisMap.slicing(key)) if count else node


def moved(node: Op, axis: int, place: int) -> Op:
    """The node with one axis in another place."""
    order = [k for k in range(node.ndim) if k != axis]
    return transpose(node, [*order[:place], axis, *order[place:]])


def labelled(node: Op, last: str) -> Term:
    """A stack of matrices for `contract`. The stack's axes are numbered from the right."""
    return Term(node, [*range(len(last) - node.ndim, 0), *last])


def packed(nodes: Sequence[Op]) -> Op:
    """Some nodes as one: a vector of all their elements, if there are several."""
    if len(nodes) == 1:
        return nodes[0]
    dtype = common_dtype(*nodes)
    return Concat([reshape(cast(node, dtype), (node.size,)) for node in nodes], 0)


def unpacked(node: Op, forms: Sequence[tuple[Shape, DType]]) -> list[Op]:
    """The inverse of `packed`."""
    if len(forms) == 1:
        return [reshape(node, forms[0][0])]
    edges = itertools.pairwise(itertools.accumulate([math.prod(s) for s, _ in forms], initial=0))
    return [
        cast(reshape(part(node, 0, range(*ends)), shape), dtype)
        for ends, (shape, dtype) in zip(edges, forms, strict=True)
    ]
