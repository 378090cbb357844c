"""The nodes that only plans have, with shorthands for composing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops import table
from ...ops.coordinates import Coordinates, Window
from ...ops.leaves import Constant, Linear
from ...ops.movement import broadcast_to
from ...ops.node import Op, Read
from ...ops.origin import here
from ...ops.pointwise import Cond, Dual, cast
from ...ops.reduction import Fold
from ...ops.table import Elementwise
from ...runtime.types import BOOL, INT64, DType, Shape
from .folds import identity

INT32: DType = np.dtype(np.int32)


class Blank(Op):
    """Memory in which every element that is read will have been written first."""


class Inside(Op):
    """Whether each element lies in a window."""

    window: Window
    cost = 1

    def __init__(self, shape: Shape, window: Window) -> None:
        super().__init__(shape, BOOL, ())
        self.window = window


class Running(Op):
    """A scan, for a kernel that steps along its axis: each step reads one element more."""

    fold: Elementwise
    axis: int
    cost = 4

    def __init__(self, fold: Elementwise, source: Op, axis: int) -> None:
        super().__init__(source.shape, source.dtype, (source,))
        self.fold, self.axis = fold, axis

    def reads(self, at: Coordinates) -> Sequence[Read]:
        return [Read(self.inputs[0], at)]


class Placement(Op):
    """A scatter that a kernel makes. The values, and a mask of those to write, fit the offsets.

    `fold` joins each value to what is in its place. Unless the writes are `ordered`, their order
    must not matter, and it is an atomic operation on integers.
    """

    fold: Elementwise | None
    ordered: bool
    name = "write"
    fusible = False

    def __init__(
        self,
        base: Op,
        offsets: Op,
        values: Op,
        fold: Elementwise | None = None,
        ordered: bool = False,
        where: Op | None = None,
    ) -> None:
        super().__init__(base.shape, base.dtype, (base, values, offsets, *filter(None, [where])))
        self.fold, self.ordered = fold, ordered


def is_fusible(node: Op) -> bool:
    """Whether a kernel can compute a node."""
    if not node.fusible or (node.row and not node.row.compiles(node.inputs[0].dtype)):
        return False
    return not isinstance(node, Fold) or identity(node.fold, node.inputs[0].dtype) is not None


def number(value: Any, dtype: DType) -> Op:
    """A node as it is, or a Python number as a node."""
    return value if isinstance(value, Op) else Constant(np.array(value, dtype), here())


def filled(shape: Shape, value: Any, dtype: DType) -> Op:
    return broadcast_to(number(value, dtype), shape)


def dual(row: Elementwise, left: Op, right: Any) -> Op:
    """A row on a node, and on a number or another node of its dtype."""
    dtype = BOOL if row in table.COMPARISONS else left.dtype
    return Dual(row, dtype, left, number(right, left.dtype))


def either(condition: Op, then: Any, otherwise: Op) -> Op:
    return Cond(condition, number(then, otherwise.dtype), otherwise)


def is_nan(node: Op) -> Op:
    return dual(table.NOT_EQUAL, node, node)


def counting(most: int) -> DType:
    """The narrower integers that count this far. A vector holds more of them."""
    return INT32 if most < 2**31 else INT64


def ramp(count: int) -> Op:
    return cast(Linear(count), counting(count))
