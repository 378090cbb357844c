"""Chooses between a library and a kernel for each product, and says how BLAS sees its operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...ops.library import MatMul
from ...ops.movement import AxisMap, AxisView, Mapped, Reshape
from ...ops.node import Op
from ...ops.pointwise import Pointwise, cast
from ...runtime.types import FLOAT32, FLOAT64, Shape, kind
from .target import Target

MOST_BLAS_INT = 2**31 - 1
# A GPU does this many multiply-adds in the time that it takes to call a library.
_CALL_WORK = 1 << 27
THIN_ROWS, THIN_COLUMNS, THIN_SIZE = 16, 512, 1 << 22
"""A thin product has at most the first many rows, and a matrix at least as wide and as large."""


class Matrices(NamedTuple):
    """Where a stack of matrices lies in a stored array, counting in elements."""

    start: int
    batch: tuple[int, ...]
    """The stride of each batch axis, or 0 where it has one position."""
    by_columns: bool
    leading: int
    """How far apart the rows are, or the columns. It is 0 if BLAS can't take such a view."""

    @staticmethod
    def of(stored: Shape, view: AxisMap | None) -> Matrices:
        dense, start, shape = dense_strides(stored), 0, view.shape if view else stored
        if view:
            start = sum(source[0] * n for source, n in zip(view.sources, dense, strict=True))
        *strides, down, along = view.strides(dense) if view else dense
        *extents, rows, columns = shape
        batch = tuple(stride if n > 1 else 0 for n, stride in zip(extents, strides, strict=True))
        for by_columns, (lines, apart), (length, step) in (
            (False, (rows, down), (columns, along)),
            (True, (columns, along), (rows, down)),
        ):
            leading = apart if lines > 1 else length
            if (step == 1 or length == 1) and length <= leading <= MOST_BLAS_INT:
                return Matrices(start, batch, by_columns, leading * all(s >= 0 for s in batch))
        return Matrices(start, batch, False, 0)


def dense_strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def batch_loops(batch: Shape, *strides: Sequence[int]) -> list[tuple[int, tuple[int, ...]]]:
    """The fewest loops over a batch, each with its step in some arrays. The longest comes last."""
    loops: list[tuple[int, tuple[int, ...]]] = []
    for axis, extent in enumerate(batch, -len(batch)):
        steps = tuple(each[axis] if -axis <= len(each) else 0 for each in strides)
        if extent > 1:
            nested = loops and loops[-1][1] == tuple(step * extent for step in steps)
            loops.append((extent * (loops.pop()[0] if nested else 1), steps))
    return sorted(loops) or [(1, (0,) * len(strides))]


def has_pending_matrix(node: Op) -> bool:
    """A product with a vector reads its matrix once, so a kernel is quicker if it computes that."""
    if not (isinstance(node, MatMul) and 1 in node.shape[-2:] and kind(node.dtype) == "f"):
        return False
    matrix = max(node.inputs, key=lambda source: source.size)
    while isinstance(matrix, Mapped | Reshape):
        matrix = matrix.inputs[0]
    return isinstance(matrix, Pointwise) and matrix.size >= node.size * node.inner


def is_thin(node: Op) -> bool:
    """Whether a few rows multiply a large stored matrix, which a GPU's kernel then reads once."""
    if not (isinstance(node, MatMul) and node.ndim == 2 and node.dtype in (FLOAT32, FLOAT64)):
        return False
    (rows, columns), matrix = node.shape, node.inputs[1]
    is_large = columns >= THIN_COLUMNS and matrix.size >= THIN_SIZE
    return 1 < rows <= THIN_ROWS and is_large and not matrix.inputs


def multiplied(node: MatMul, target: Target) -> Op:
    """A product as a target computes it. Halves are widened, unless it has a library for them."""
    product = MatMul(*map(as_view, node.inputs))
    if not (node.dtype.name in target.half_products and target.has_library(product)):
        product = MatMul.unrounded(*product.inputs)
    product.fusible = not target.has_library(product)
    if target.group_size and not product.fusible:
        product = MatMul(*(s if _suits_blas(s, product) else copied(s) for s in product.inputs))
    return cast(product, node.dtype)


def as_view(node: Op) -> Op:
    """A reshape of a view as a view, if it only adds and drops axes of length 1."""
    if type(node) is not Reshape or not isinstance(source := as_view(node.inputs[0]), Mapped):
        return node
    if [n for n in source.shape if n != 1] != [n for n in node.shape if n != 1]:
        return node
    long = (axis for axis, n in enumerate(node.shape) if n != 1)
    sources = tuple((0, 0, 0) if n == 1 else (0, 1, next(long)) for n in source.shape)
    return AxisView(source, AxisMap(node.shape, sources))


def copied(node: Op) -> Op:
    """A node that a call is given in memory of its own, rather than as a view of another's."""
    return Reshape(node, node.shape)


def _suits_blas(operand: Op, product: MatMul) -> bool:
    """Whether a few calls can read a view in place, whichever of the nodes under it is stored."""
    view = None
    while isinstance(operand, Mapped):
        view = operand.axes.then(view) if view else operand.axes
        operand = operand.inputs[0]
        matrices = Matrices.of(operand.shape, view)
        calls = math.prod(n for n, _ in batch_loops(view.shape[:-2], matrices.batch)[:-1])
        if not matrices.leading or (calls - 1) * _CALL_WORK > product.size * product.inner:
            return False
    return True
