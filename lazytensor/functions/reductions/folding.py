"""Builds reductions and scans of the table's associative rows, with NumPy's rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops import table
from ...ops.movement import broadcast_to
from ...ops.node import Op
from ...ops.pointwise import Cond, broadcast_shapes, cast
from ...ops.reduction import Reduce, Scan
from ...ops.table import Elementwise
from ...runtime.types import BOOL, INT64, UINT64, DType, Shape, unrounded
from ...tensor.handle import Handle
from ...tensor.operands import converted, node_of
from ...tensor.promotion import binary, check_cast, loop
from ...tensor.tracing import refuse_if_tracing
from ...tensor.writes import update, write_output
from ..arguments import Axes, axes_of, integers


def folded_dtype(row: Elementwise, dtype: DType) -> DType:
    """The dtype of a reduction or scan, unless the user names one."""
    if row in table.LOGICAL:
        return BOOL
    if row in table.REGROUPED and dtype.kind in "biu":
        return UINT64 if dtype.kind == "u" else INT64
    return dtype


def terms_of(row: Elementwise, node: Op, dtype: DType) -> Op:
    """The elements in the result's dtype, then in the one that they accumulate in."""
    if loop(row, dtype, dtype)[-1] != dtype:
        raise TypeError(f"{row.name} gives no result of dtype {dtype}")
    node = converted(node, dtype)
    return cast(node, unrounded(dtype)) if row in table.REGROUPED else node


def reduced_axes(name: str, axis: Axes, shape: Shape) -> tuple[int, ...]:
    """Checked axes. As in NumPy, a 0-d array may be reduced over axis 0 or -1."""
    if not shape and not isinstance(axis, tuple | None) and integers(name, axis) in ((0,), (-1,)):
        return ()
    return axes_of(name, axis, shape)


def mask_of(name: str, where: Any, shape: Shape) -> Op:
    """A `where=` argument, at the shape of the elements that it chooses among."""
    mask = node_of(where, BOOL if isinstance(where, list | tuple | int) else None)
    if mask.dtype != BOOL:
        raise TypeError(f"{name}: where must be boolean, not {mask.dtype}")
    if broadcast_shapes(name, mask.shape, shape) != shape:
        raise ValueError(f"{name}: where has shape {mask.shape}, which doesn't fit {shape}")
    return broadcast_to(mask, shape)


def write_where(name: str, out: Any, value: Op, casting: Any, where: Any) -> None:
    """Write into the elements of `out` that a mask chooses."""
    if where is True or not isinstance(out, Handle | np.ndarray):
        return write_output(name, out, value, casting)
    check_cast(name, value.dtype, out.dtype, casting)
    if broadcast_shapes(name, value.shape, out.shape) != out.shape:
        raise ValueError(f"{name}: shape {value.shape} doesn't fit an output of shape {out.shape}")
    mask = mask_of(name, where, out.shape)
    if isinstance(out, Handle):
        return update(out, lambda before: Cond(mask, cast(value, before.dtype), before))
    refuse_if_tracing("a write into a NumPy array")
    np.copyto(out, value.read(), "unsafe", mask.read())


def reduce(
    name: str,
    row: Elementwise,
    node: Op,
    axis: Axes,
    dtype: DType | None,
    keepdims: bool,
    initial: Any = None,
    where: Any = True,
) -> Op:
    """`ufunc.reduce`."""
    axes = reduced_axes(name, axis, node.shape)
    dtype = folded_dtype(row, node.dtype) if dtype is None else dtype
    terms = terms_of(row, node, dtype)
    identity = row.identity
    start = None if initial is None else cast(node_of(initial, dtype), terms.dtype)
    if start is not None and start.shape:
        raise ValueError(f"{name}: initial must be a scalar, not of shape {start.shape}")
    empty = any(node.shape[k] == 0 for k in axes)
    if empty or where is not True:
        neutral = start if identity is None else node_of(np.array(identity).astype(terms.dtype))
        if neutral is None:
            what = f"no elements (shape {node.shape})" if empty else "the elements under a mask"
            raise ValueError(f"{name} of {what} has no identity: give initial=")
        if empty:
            shape = tuple(1 if k in axes else extent for k, extent in enumerate(node.shape))
            terms = broadcast_to(neutral, shape) if identity is None else terms
        else:
            terms = Cond(mask_of(name, where, node.shape), terms, neutral)
    total = Reduce(row, terms, axes, bool(keepdims)) if axes else terms
    return cast(total if start is None else binary(row, start, total), dtype)


def accumulate(row: Elementwise, node: Op, axis: int, dtype: DType | None) -> Op:
    """`ufunc.accumulate`, along a checked axis."""
    dtype = folded_dtype(row, node.dtype) if dtype is None else dtype
    return cast(Scan(row, terms_of(row, node, dtype), axis), dtype)
