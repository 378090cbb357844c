"""Functions that put arrays end to end, or cut one into views."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.coordinates import replaced
from ...ops.movement import reshape
from ...ops.origin import operation
from ...ops.patchwork import Concat
from ...ops.pointwise import cast
from ...tensor.layout import following
from ...tensor.operands import node_of
from ...tensor.promotion import check_cast, promote
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, DTypeLike, ShapeLike, axis_of, deliver, dtype_of, integers
from ..arrays.creation import array, asarray
from .views import atleast_1d, atleast_2d, atleast_3d, expand_dims, moveaxis, sliced

__all__ = [
    "append",
    "array_split",
    "block",
    "column_stack",
    "concat",
    "concatenate",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "stack",
    "unstack",
    "vsplit",
    "vstack",
]


def _listed(name: str, arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError(f"{name}: takes a sequence of arrays, not {type(arrays).__name__}")
    if not len(arrays):
        raise ValueError(f"{name}: needs at least one array")
    return list(arrays)


def concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Tensor:
    """The arrays end to end along an axis, or flattened if that is `None`."""
    given = _listed("concatenate", arrays)
    nodes = [node_of(each) for each in given]
    if axis is None:
        nodes, axis = [reshape(node, (node.size,)) for node in nodes], 0
    shape = nodes[0].shape
    if not shape:
        raise ValueError("concatenate: 0-d arrays have no axis to be joined along")
    axis = axis_of("concatenate", axis, shape)
    wanted = dtype_of(getattr(out, "dtype", dtype)) or promote(*{node.dtype for node in nodes})
    for node in nodes:
        check_cast("concatenate", node.dtype, wanted, casting)
        if node.ndim != len(shape) or replaced(node.shape, axis, shape[axis]) != shape:
            raise ValueError(
                f"concatenate: shapes {shape} and {node.shape} may differ only on axis {axis}"
            )
    parts = [cast(node, wanted) for node in nodes if node.shape[axis]] or [cast(nodes[0], wanted)]
    joined = deliver("concatenate", Concat(parts, axis), out)
    return following(joined, *given, joined=True) if out is None else joined


concat = concatenate


def stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    out: Any = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Tensor:
    """Arrays of one shape, side by side along a new axis."""
    tensors = [asarray(each) for each in _listed("stack", arrays)]
    shape = tensors[0].shape
    if (other := next((x.shape for x in tensors if x.shape != shape), shape)) != shape:
        raise ValueError(f"stack: shapes {shape} and {other} differ")
    axis = axis_of("stack", axis, (len(tensors), *shape))
    parts = [expand_dims(x, axis) for x in tensors]
    return concatenate(parts, axis, out, dtype=dtype, casting=casting)


def vstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind"
) -> Tensor:
    """The arrays one above another. A vector is a row."""
    return concatenate([*map(atleast_2d, _listed("vstack", tup))], 0, dtype=dtype, casting=casting)


def hstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind"
) -> Tensor:
    """The arrays joined along axis 1, or end to end if they are vectors."""
    parts = [*map(atleast_1d, _listed("hstack", tup))]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


def dstack(tup: Sequence[ArrayLike]) -> Tensor:
    """The arrays joined along axis 2."""
    return concatenate([*map(atleast_3d, _listed("dstack", tup))], 2)


def column_stack(tup: Sequence[ArrayLike]) -> Tensor:
    """The arrays side by side. A vector is a column."""
    parts = map(asarray, _listed("column_stack", tup))
    return concatenate([x if x.ndim > 1 else atleast_2d(x).T for x in parts], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tensor:
    """A new array with some values after those of `arr`."""
    return concatenate([arr, values], axis)


def block(arrays: Any) -> Tensor:
    """An array from nested lists of blocks. The innermost lists run along the last axis."""

    def assemble(part: Any) -> tuple[Tensor, int]:
        if isinstance(part, tuple):
            raise TypeError("block: blocks are arranged in lists, not tuples")
        if not isinstance(part, list):
            return asarray(part), 0
        pieces, depths = zip(*map(assemble, _listed("block", part)), strict=True)
        if len(set(depths)) > 1:
            raise ValueError("block: the lists are nested to different depths")
        depth = depths[0] + 1
        rank = max(depth, *(piece.ndim for piece in pieces))
        return concatenate([array(piece, ndmin=rank) for piece in pieces], -depth), depth

    return assemble(arrays)[0].copy("K" if isinstance(arrays, list) else "C")


@operation
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view of each position on an axis."""
    moved = moveaxis(x, axis, 0)
    return tuple(moved[k] for k in range(len(moved)))


@operation
def array_split(ary: ArrayLike, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Views of the parts between some positions, or of a number of nearly equal parts."""
    x = asarray(ary)
    axis = axis_of("split", axis, x.shape)
    if np.ndim(indices_or_sections):
        edges = [0, *integers("split", indices_or_sections), x.shape[axis]]
    else:
        count = int(indices_or_sections)  # type: ignore[arg-type]
        if count < 1:
            raise ValueError(f"split: the number of parts must be 1 or more, not {count}")
        length, longer = divmod(x.shape[axis], count)
        edges = [k * length + min(k, longer) for k in range(count + 1)]
    return [sliced(x, axis, start, stop) for start, stop in itertools.pairwise(edges)]


@operation
def split(ary: ArrayLike, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Views of the parts between some positions, or of a number of equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"split: axis {axis} of shape {np.shape(ary)} doesn't divide into {len(parts)} parts"
        )
    return parts


def _split_along(name: str, ary: ArrayLike, parts: ShapeLike, rank: int, axis: int) -> list[Tensor]:
    if np.ndim(ary) < rank:
        raise ValueError(f"{name}: needs at least {rank} axes, not shape {np.shape(ary)}")
    return split(ary, parts, axis)


def hsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` along axis 1, or along the only axis of a vector."""
    return _split_along("hsplit", ary, indices_or_sections, 1, int(np.ndim(ary) > 1))


def vsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` along axis 0."""
    return _split_along("vsplit", ary, indices_or_sections, 2, 0)


def dsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` along axis 2."""
    return _split_along("dsplit", ary, indices_or_sections, 3, 2)
