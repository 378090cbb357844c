"""Nodes whose every element depends on the same element of each input, after broadcasting."""

import functools
from collections.abc import Hashable, Sequence

import numpy as np

from ..runtime.types import BOOL, Array, DType, Shape, kind
from . import table
from .coordinates import Coordinates, broadcast
from .node import Op, Read
from .origin import Origin
from .table import Elementwise

_EXACT_COMPLEX_ROWS = {
    table.ADD,
    table.SUBTRACT,
    table.NEGATIVE,
    table.CONJ,
    table.REAL,
    table.IMAG,
}
_new = object.__new__


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    """The shape that these broadcast to, or a `ValueError` that names the op."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"{name}: shapes {listed} could not be broadcast together")
    return tuple(result)


class Pointwise(Op):
    """A function of one element from each input."""

    cost = 1
    exact = True

    def reads(self, at: Coordinates) -> Sequence[Read]:
        shape = self.shape
        return [Read(s, at if s.shape == shape else broadcast(at, s.shape)) for s in self.inputs]

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return self.apply(*blocks)


@functools.cache
def _compiles(row: Elementwise, dtype: DType) -> bool:
    return row.compiles(dtype)


class Tabled(Pointwise):
    """A row of the elementwise table, on operands that already have the dtype it computes in."""

    row: Elementwise

    def __init__(self, row: Elementwise, dtype: DType, *operands: Op) -> None:
        shape = operands[0].shape
        for other in operands[1:]:
            if other.shape and other.shape != shape:
                shape = broadcast_shapes(row.name, shape, other.shape) if shape else other.shape
        self.row = row
        Op.__init__(self, shape, dtype, operands)

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def cost(self) -> int:  # type: ignore[override]
        return self.row.cost

    @property
    def exact(self) -> bool:  # type: ignore[override]
        if self.inputs[0].dtype.kind == "c":
            return self.row in _EXACT_COMPLEX_ROWS or self.dtype.kind == "b"
        return kind(self.dtype) != "f" or not (self.row.call or self.row.formula)

    @property
    def fusible(self) -> bool:  # type: ignore[override]
        return _compiles(self.row, self.inputs[0].dtype)

    def apply(self, *arrays: Array) -> Array:
        return self.row.function(*arrays)  # type: ignore[no-any-return]


class Unary(Tabled):
    """An elementwise function of one array."""


def alone(row: Elementwise, dtype: DType, source: Op, origin: Origin) -> Unary:
    """`Unary`, for the commonest case: an operand that is not pinned."""
    node = _new(Unary)
    node.row = row
    node.shape = source.shape
    node.dtype = dtype
    node.origin = origin
    node.size = source.size
    node._attach((source,))
    return node


class Dual(Tabled):
    """An elementwise function of two arrays. A scalar operand is a constant input."""


def aligned(row: Elementwise, dtype: DType, left: Op, right: Op, origin: Origin) -> Dual:
    """`Dual`, for the commonest case: unpinned operands of one shape, or one without axes."""
    node = _new(Dual)
    whole = left if left.shape else right
    node.row = row
    node.shape = whole.shape
    node.dtype = dtype
    node.origin = origin
    node.size = whole.size
    node._attach((left, right))
    return node


class Cond(Pointwise):
    """`where`: one of two arrays of the same dtype, as a boolean array says."""

    def __init__(self, condition: Op, then: Op, otherwise: Op) -> None:
        shape = broadcast_shapes("where", condition.shape, then.shape, otherwise.shape)
        super().__init__(shape, then.dtype, (condition, then, otherwise))

    @property
    def name(self) -> str:
        return "where"

    def apply(self, *arrays: Array) -> Array:
        condition, then, otherwise = arrays
        return np.where(condition, then, otherwise)


class Cast(Pointwise):
    """The source's values, converted to another dtype."""

    def __init__(self, source: Op, dtype: DType) -> None:
        super().__init__(source.shape, dtype, (source,))

    def apply(self, *arrays: Array) -> Array:
        (array,) = arrays
        if array.dtype == BOOL and self.dtype.kind == "V":
            # ml_dtypes would convert the byte itself.
            array = array.astype(np.uint8)
        drops_imaginary = array.dtype.kind == "c" and self.dtype.kind not in "cb"
        return (array.real if drops_imaginary else array).astype(self.dtype)


class Bitcast(Pointwise):
    """The source's bits, read as another real dtype of the same width."""

    def __init__(self, source: Op, dtype: DType) -> None:
        super().__init__(source.shape, dtype, (source,))
        self.fusible = not {"c", "b"} & {dtype.kind, source.dtype.kind}

    def apply(self, *arrays: Array) -> Array:
        return np.asarray(arrays[0]).view(self.dtype)


class Check(Pointwise):
    """The source, where a boolean array holds; elsewhere an error that names the user's line.

    A kernel that meets a bad element goes on with 0 in its place, so it stays within bounds.
    """

    error: type[Exception]
    message: str
    place: Hashable
    is_patient: bool
    """Whether it stands for much data, though it is small, so that its error need not be prompt."""
    fallible = True

    def __init__(
        self, source: Op, valid: Op, error: type[Exception], message: str, is_patient: bool = False
    ) -> None:
        assert valid.dtype == BOOL and valid.shape == source.shape
        super().__init__(source.shape, source.dtype, (source, valid))
        self.error = error
        self.message = message
        self.place = self.origin.place
        self.is_patient = is_patient

    def failure(self) -> Exception:
        return self.error(self.origin.cite(self.message))

    def apply(self, *arrays: Array) -> Array:
        values, valid = arrays
        if not valid.all():
            raise self.failure()
        return values


def cast(node: Op, dtype: DType) -> Op:
    """The node in this dtype: itself, if that is its own."""
    return node if node.dtype == dtype else Cast(node, dtype)
