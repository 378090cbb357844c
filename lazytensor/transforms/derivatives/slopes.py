"""Passes a tangent or a cotangent through a row of the elementwise table, by the row's slope."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...ops import table
from ...ops.leaves import Constant
from ...ops.node import Op
from ...ops.pointwise import Dual, Tabled, Unary, cast
from ...tensor.operands import node_of
from ...tensor.tensor import result
from ..building import added


def through(
    node: Tabled, inputs: Sequence[Op], changes: Sequence[Op | None], masked: bool, backward: bool
) -> Iterator[Op | None]:
    """Each operand's change, times the slope by that operand.

    If the changes are `masked`, their zeros stand for values that were discarded. Those stay zero,
    whatever the slope is.
    """
    row = node.row
    if row.slope is None:
        raise NotImplementedError(node.origin.cite(f"{row.name} has no derivative"))
    values = [x.value[()] if type(x) is Constant else result(x) for x in (*inputs, node)]
    conjugate = row.conjugate_slope if node.dtype.kind == "c" else None
    slopes = _each(row.slope(*values))
    others = _each(conjugate(*values)) if conjugate else [0] * len(inputs)
    for k, change in enumerate(changes):
        if change is None:
            yield None
            continue
        change = cast(change, inputs[k].dtype if inputs[k].dtype.kind == "c" else node.dtype)
        selects = row in table.CHOICES or (row is table.SCALE and k == 1)
        term = _times(change, slopes[k], masked, selects)
        if _is_zero(others[k]):
            yield term
        elif backward:
            yield added(term, _conjugated(_times(change, others[k], masked, False) or change))
        else:
            yield added(term, _times(_conjugated(change), others[k], masked, False) or change)


def _each(slopes: Any) -> Sequence[Any]:
    return slopes if type(slopes) is tuple else [slopes]


def _is_number(slope: Any) -> bool:
    return isinstance(slope, int | float | complex | np.generic | np.ndarray)


def _is_zero(slope: Any) -> bool:
    return _is_number(slope) and bool(slope == 0)


def _conjugated(node: Op) -> Op:
    return Unary(table.CONJ, node.dtype, node)


def _times(change: Op, slope: Any, masked: bool, selects: bool) -> Op | None:
    """Where the slope `selects`, it is the slope's zeros that discard."""
    dtype = change.dtype
    if _is_number(slope) and np.isfinite(slope):
        if slope == 0 or slope == 1:
            return change if slope else None
        if slope == -1:
            return Unary(table.NEGATIVE, dtype, change)
        masked = selects = False
    factor = node_of(slope, dtype)
    if selects:
        return Dual(table.SCALE, dtype, factor, change)
    return Dual(table.SCALE if masked else table.MULTIPLY, dtype, change, factor)
