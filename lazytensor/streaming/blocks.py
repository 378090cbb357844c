"""Restates the scans and scatters that need more at once than any tile can hold."""

from __future__ import annotations

import numpy as np

from ..compiler.plan.folds import identity
from ..compiler.plan.primitives import dual, number
from ..ops import table
from ..ops.coordinates import replaced, whole
from ..ops.graph import on_inputs
from ..ops.indexed import Scatter
from ..ops.movement import crop, reshape
from ..ops.node import MINOR, Op
from ..ops.patchwork import Pad
from ..ops.reduction import Reduce, Scan
from ..regions.cuts import Tally
from ..runtime.types import is_half
from .tile_shapes import Budget

# A tile holds at least this many of a scan's blocks.
_BLOCKS_A_TILE = 64


def in_blocks(budget: Budget, node: Op, inputs: tuple[Op, ...]) -> Op:
    """The rule that makes a graph suit tiles."""
    node = on_inputs(node, inputs)
    if isinstance(node, Scan):
        lane = node.shape[node.axis] * node.dtype.itemsize
        if node.size and MINOR * lane > budget.most_bytes:
            return _scan(node, int(budget.tile_bytes) // _BLOCKS_A_TILE // node.dtype.itemsize + 2)
    if isinstance(node, Scatter) and MINOR * node.nbytes < budget.tile_bytes < inputs[1].nbytes * 4:
        row = next((r for r in table.TABLE.values() if r.function is node.ufunc), None)
        if row and not is_half(node.dtype) and (neutral := _neutral(row, node)):
            tally = Tally(row, node.shape, neutral, *inputs[1:])
            total = dual(row, inputs[0], tally)
            tally.origin = total.origin = node.origin
            return total
    return node


def _neutral(row: table.Elementwise, node: Op) -> Op | None:
    value = identity(row, node.dtype)
    if node.dtype.kind == "c" and value in (np.inf, -np.inf):
        return None
    return None if value is None else number(value, node.dtype)


def _scan(node: Scan, length: int) -> Op:
    """Each block is scanned on from the scan of the totals of those before it."""
    (source,), row, axis = node.inputs, node.fold, node.axis
    if (neutral := _neutral(row, node)) is None:
        return node
    extent, plain = node.shape[axis], [(0, 0)] * node.ndim
    count = -(-extent // length)
    padded = Pad(source, replaced(plain, axis, (0, count * length - extent)), neutral)
    blocks = reshape(padded, (*node.shape[:axis], count, length, *node.shape[axis + 1 :]))
    ends = Scan(row, Reduce(row, blocks, [axis + 1], keepdims=True), axis)
    starts = crop(Pad(ends, replaced([*plain, (0, 0)], axis, (1, 0)), neutral), whole(ends.shape))
    own = Scan(row, blocks, axis + 1)
    own.origin = ends.origin = node.origin
    return crop(reshape(dual(row, starts, own), padded.shape), whole(node.shape))
