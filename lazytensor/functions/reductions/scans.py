"""Running totals, and the differences that undo them."""

from __future__ import annotations

import operator
from typing import Any

from ...ops import table
from ...ops.coordinates import replaced
from ...ops.movement import reshape
from ...ops.patchwork import Pad
from ...ops.table import Elementwise
from ...runtime.types import BOOL
from ...tensor.intake import constant
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, DTypeLike, axis_of, deliver, dtype_of
from ..arrays.creation import asarray
from ..shapes.joining import concatenate
from ..shapes.views import broadcast_to, sliced
from . import folding

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]


def _running(
    name: str,
    row: Elementwise,
    a: ArrayLike,
    axis: int | None,
    dtype: DTypeLike,
    out: Any,
    include_initial: bool = False,
) -> Tensor:
    node = node_of(a)
    if axis is None and node.ndim > 1 and name.startswith("cumulative"):
        raise ValueError(f"{name}: an array of shape {node.shape} needs an axis")
    if axis is None or not node.shape:
        node = reshape(node, (node.size,))
    along = axis_of(name, 0 if axis is None else axis, node.shape)
    node = folding.accumulate(row, node, along, dtype_of(dtype))
    if include_initial:
        widths = [(int(k == along), 0) for k in range(node.ndim)]
        node = Pad(node, widths, constant(row.identity, node.dtype))
    return deliver(name, node, out, "unsafe")


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Tensor:
    """The running sum along an axis, or of the flattened array."""
    return _running("cumsum", table.ADD, a, axis, dtype, out)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Tensor:
    """The running product along an axis, or of the flattened array."""
    return _running("cumprod", table.MULTIPLY, a, axis, dtype, out)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Any = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along an axis, after a leading 0 if `include_initial`."""
    return _running("cumulative_sum", table.ADD, x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Any = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along an axis, after a leading 1 if `include_initial`."""
    return _running("cumulative_prod", table.MULTIPLY, x, axis, dtype, out, include_initial)


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Tensor:
    """The differences between neighbours along an axis, taken `n` times."""
    if operator.index(n) == 0:
        return a  # type: ignore[no-any-return]
    x = asarray(a)
    if n < 0 or not x.shape:
        raise ValueError(f"diff: needs n >= 0 and an axis, not n={n} and shape {x.shape}")
    along = axis_of("diff", axis, x.shape)
    if prepend is not None or append is not None:
        edge = replaced(x.shape, along, 1)
        parts = [asarray(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([p if p.shape else broadcast_to(p, edge) for p in parts], along)
    for _ in range(n):
        later, earlier = sliced(x, along, 1, None), sliced(x, along, None, -1)
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x
