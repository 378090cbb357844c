"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from ...ops import table
from ...ops.library import MatMul
from ...ops.movement import reshape
from ...ops.node import Op
from ...ops.origin import ignoring, operation
from ...ops.pointwise import Unary, broadcast_shapes, cast
from ...tensor.layout import arranged, is_reordered, memory_order
from ...tensor.operands import node_of
from ...tensor.promotion import common_dtype
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, DTypeLike, axes_of, deliver, dtype_named
from ..arrays.creation import asarray
from ..shapes.joining import stack
from ..shapes.views import moveaxis
from .contraction import Term, contract, sum_of_products

__all__ = [
    "cross",
    "dot",
    "inner",
    "kron",
    "matmul",
    "matrix_transpose",
    "matvec",
    "outer",
    "tensordot",
    "trace",
    "vdot",
    "vecdot",
    "vecmat",
]


def _promoted(a: ArrayLike, b: ArrayLike, dtype: DTypeLike = None) -> tuple[Op, Op]:
    left, right = node_of(a), node_of(b)
    common = common_dtype(left, right) if dtype is None else dtype_named(dtype)
    return cast(left, common), cast(right, common)


def _conjugate(node: Op) -> Op:
    return Unary(table.CONJ, node.dtype, node) if node.dtype.kind == "c" else node


def _check_aligned(name: str, left: Op, right: Op, first: int, second: int) -> None:
    if left.shape[first] != right.shape[second]:
        raise ValueError(
            f"{name}: shapes {left.shape} and {right.shape} do not align: "
            f"{left.shape[first]} != {right.shape[second]}"
        )


def _summed_over(name: str, left: Op, right: Op, pairs: Sequence[tuple[int, int]]) -> Op:
    """The outer product, summed over some pairs of axes."""
    first: list[Hashable] = list(range(left.ndim))
    second: list[Hashable] = list(range(left.ndim, left.ndim + right.ndim))
    for axis, other in pairs:
        _check_aligned(name, left, right, axis, other)
        second[other] = first[axis]
    output = [label for label in first + second if (label in first) != (label in second)]
    return contract([Term(left, first), Term(right, second)], output)


def matmul(x1: ArrayLike, x2: ArrayLike, /, out: Any = None, *, dtype: DTypeLike = None) -> Tensor:
    """Matrix products over the last two axes. A vector is a row on the left, else a column."""
    left, right = _promoted(x1, x2, dtype)
    if not left.ndim or not right.ndim:
        raise ValueError(
            f"matmul: shapes {left.shape} and {right.shape} include a scalar: use * to scale"
        )
    _check_aligned("matmul", left, right, -1, -min(right.ndim, 2))
    if left.ndim == right.ndim == 1:
        return deliver("matmul", sum_of_products(left, right, [0]), out)
    # A stack of matrices times one matrix is one tall product, which a library does far sooner.
    is_tall = right.ndim <= 2
    rows = math.prod(left.shape[:-1]), left.shape[-1]
    product = MatMul(
        reshape(left, rows) if is_tall or left.ndim == 1 else left,
        reshape(right, (right.size, 1)) if right.ndim == 1 else right,
    )
    columns = right.shape[-1:] if right.ndim > 1 else ()
    batch = left.shape[:-2] if is_tall else product.shape[:-2]
    fresh = deliver("matmul", reshape(product, batch + left.shape[-2:-1] + columns), out)
    if out is not None or len(batch) < 2 or not (is_reordered(x1) or is_reordered(x2)):
        return fresh
    order = memory_order([x1, x2], len(batch), core=2)
    return arranged(fresh, [*order, *range(len(batch), fresh.ndim)])


def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Tensor:
    """The sum of products over the last axis of `a` and the second to last, or only, one of `b`."""
    left, right = _promoted(a, b)
    pairs = [(-1, -min(right.ndim, 2))] if left.ndim and right.ndim else []
    return deliver("dot", _summed_over("dot", left, right, pairs), out)


def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The sum of products over the last axis of each."""
    left, right = _promoted(a, b)
    return result(
        _summed_over("inner", left, right, [(-1, -1)] if left.ndim and right.ndim else [])
    )


@ignoring(all="ignore")
def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The dot product of two flattened arrays, the first of them conjugated."""
    left, right = (reshape(node, (node.size,)) for node in _promoted(a, b))
    return result(_summed_over("vdot", _conjugate(left), right, [(0, 0)]))


def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Any = None,
    *,
    axis: int = -1,
    dtype: DTypeLike = None,
) -> Tensor:
    """Dot products along one axis, the first operand conjugated. The other axes broadcast."""
    left, right = _promoted(moveaxis(x1, axis, -1), moveaxis(x2, axis, -1), dtype)
    _check_aligned("vecdot", left, right, -1, -1)
    shape = broadcast_shapes("vecdot", left.shape, right.shape)
    return deliver("vecdot", sum_of_products(_conjugate(left), right, [len(shape) - 1]), out)


def _with_vectors(name: str, matrices: Tensor, vectors: Tensor, dtype: DTypeLike) -> Op:
    if matrices.ndim < 2 or not vectors.ndim:
        raise ValueError(
            f"{name}: {matrices.shape} and {vectors.shape} aren't a matrix and a vector"
        )
    left, right = _promoted(matrices, vectors, dtype)
    _check_aligned(name, left, right, -1, -1)
    product = MatMul(left, reshape(right, (*right.shape, 1)))
    return reshape(product, product.shape[:-1])


def matvec(x1: ArrayLike, x2: ArrayLike, /, out: Any = None, *, dtype: DTypeLike = None) -> Tensor:
    """Each matrix times a vector. The other axes broadcast."""
    return deliver("matvec", _with_vectors("matvec", asarray(x1), asarray(x2), dtype), out)


def vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Any = None, *, dtype: DTypeLike = None) -> Tensor:
    """The conjugate of each vector times a matrix. The other axes broadcast."""
    vectors, matrices = Tensor._of(_conjugate(node_of(x1))), asarray(x2)
    turned = matrices.mT if matrices.ndim > 1 else matrices
    return deliver("vecmat", _with_vectors("vecmat", turned, vectors, dtype), out)


def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """The sum of products over two lists of axes, or the last `axes` of `a` and first of `b`."""
    left, right = _promoted(a, b)
    first: int | Sequence[int]
    second: int | Sequence[int]
    if hasattr(axes, "__len__"):
        first, second = axes  # type: ignore[misc]
    else:
        first, second = range(-operator.index(axes), 0), range(axes)
    first = axes_of("tensordot", first, left.shape)
    second = axes_of("tensordot", second, right.shape)
    if len(first) != len(second):
        raise ValueError(f"tensordot: axes {first} and {second} don't pair up")
    pairs = list(zip(first, second, strict=True))
    return Tensor._of(_summed_over("tensordot", left, right, pairs))


def outer(a: ArrayLike, b: ArrayLike, out: Any = None) -> Tensor:
    """The product of each element of `a` with each element of `b`, as a matrix."""
    left, right = _promoted(a, b)
    column, row = reshape(left, (left.size, 1)), reshape(right, (right.size,))
    return deliver("outer", sum_of_products(column, row, []), out)


def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The Kronecker product: a copy of `b` in place of each element of `a`, scaled by it."""
    left, right = _promoted(a, b)
    rank = max(left.ndim, right.ndim)
    blocks, block = ((1,) * (rank - node.ndim) + node.shape for node in (left, right))
    product = sum_of_products(
        reshape(left, tuple(n for extent in blocks for n in (extent, 1))),
        reshape(right, tuple(n for extent in block for n in (1, extent))),
        [],
    )
    return result(reshape(product, tuple(map(operator.mul, blocks, block))))


def _components(vectors: Tensor) -> list[Any]:
    return [vectors[k] if k < len(vectors) else 0 for k in range(3)]


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """Cross products of vectors. One of two components lies in the plane z = 0."""
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = moveaxis(a, axisa, 0), moveaxis(b, axisb, 0)
    if len(u) not in (2, 3) or len(v) not in (2, 3):
        raise ValueError(f"cross: vectors have 2 or 3 components, not {len(u)} and {len(v)}")
    broadcast_shapes("cross", u.shape[1:], v.shape[1:])
    (ux, uy, uz), (vx, vy, vz) = _components(u), _components(v)
    z: Tensor = ux * vy - uy * vx
    if len(u) == len(v) == 2:
        return z
    return moveaxis(stack([uy * vz - uz * vy, uz * vx - ux * vz, z], -1).copy(), -1, axisc)


@operation
def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """A view with the last two axes swapped."""
    return asarray(x).mT


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike = None,
    out: Any = None,
) -> Tensor:
    """The sum of a diagonal."""
    return asarray(a).diagonal(offset, axis1, axis2).sum(-1, dtype, out)
