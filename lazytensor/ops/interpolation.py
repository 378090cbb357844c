"""The node behind `interp`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..runtime import pool
from ..runtime.types import BOOL, FLOAT64, INT64, Array
from . import table
from .coordinates import Coordinates
from .following import is_followed
from .indexed import Gather, Search
from .leaves import Constant
from .library import in_pieces
from .movement import crop
from .node import Op, Read
from .pointwise import Cond, Dual, Unary, cast
from .table import ADD, DIVIDE, EQUAL, ISNAN, LESS, LOGICAL_AND, LOGICAL_OR, MULTIPLY, SUBTRACT


class Interpolation(Op):
    """The lines through some knots and heights, at some places; beyond the ends, two scalars.

    NumPy starts each search from the last one's answer. So if the places are `smooth`, each near
    the one before it, that beats a CPU's kernel.
    """

    name = "interp"
    smooth: bool
    fusible = False

    def __init__(self, at: Op, knots: Op, heights: Op, left: Op, right: Op, smooth: bool) -> None:
        super().__init__(at.shape, heights.dtype, (at, knots, heights, left, right))
        self.smooth = smooth
        self.cost = 8 if smooth else 6 * knots.size.bit_length() + 8

    def demands(self, count: float) -> Iterable[float]:
        return count, *(source.size for source in self.inputs[1:])

    def reads(self, at: Coordinates) -> Sequence[Read]:
        places, *whole = self.inputs
        return Read(places, at), *(Read(each, tuple(map(range, each.shape))) for each in whole)

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        return self.apply(*blocks)

    def apply(self, *arrays: Array) -> Array:
        places, knots, heights, left, right = (np.ravel(array) for array in arrays)
        found = pool.empty(np.shape(arrays[0]), self.dtype)

        def run(piece: slice) -> None:
            found.reshape(-1)[piece] = np.interp(places[piece], knots, heights, left[0], right[0])

        in_pieces(run, places.size, places.size)
        return found

    def composed(self, searched: Callable[[Search], Op] = lambda node: node) -> Op:
        """The same from a search, gathers and arithmetic, for kernels and for transforms."""
        at, knots, heights, left, right = self.inputs
        start = searched(Search(crop(knots, [range(knots.size)[1:-1]]), at, "right"))
        step = Constant(np.array(knots.size > 1, INT64), self.origin)
        ends = start, _dual(ADD, start, step)
        x0, x1, y0, y1 = (Gather(each, 0, [end]) for each in (knots, heights) for end in ends)
        found: Op = y0
        if knots.size > 1 and heights.dtype.kind == "c":
            real, imag = (
                _on_line(at, x0, x1, Unary(part, FLOAT64, y0), Unary(part, FLOAT64, y1))
                for part in (table.REAL, table.IMAG)
            )
            imag = Cond(Unary(ISNAN, BOOL, at), Constant(np.array(0.0), self.origin), imag)
            found = _dual(table.WITH_IMAG, cast(real, heights.dtype), cast(imag, heights.dtype))
        elif knots.size > 1:
            found = _on_line(at, x0, x1, y0, y1)
        # Beyond the ends, the nearest segment's own ends are those of all the points.
        found = Cond(_dual(LESS, at, x0), left, Cond(_dual(EQUAL, at, x1), y1, found))
        found = Cond(_dual(LESS, x1, at), right, found)
        return _dual(ADD, found, _rise(at, x0, x1, y0, y1)) if is_followed(found) else found


def _dual(row: table.Elementwise, left: Op, right: Op) -> Op:
    return Dual(row, BOOL if row in table.COMPARISONS else left.dtype, left, right)


def _rise(at: Op, x0: Op, x1: Op, y0: Op, y1: Op) -> Op:
    """Zeros, with the line's slope at a knot, where the height is taken as it is."""
    knot = Cond(_dual(EQUAL, at, x1), x1, x0)
    share = _dual(DIVIDE, _dual(SUBTRACT, at, knot), _dual(SUBTRACT, x1, x0))
    rise = _dual(MULTIPLY, _dual(SUBTRACT, y1, y0), cast(share, y0.dtype))
    nothing = Constant(np.zeros((), y0.dtype), at.origin)
    is_sloped = _dual(LOGICAL_AND, _dual(EQUAL, at, knot), _dual(EQUAL, rise, nothing))
    return Cond(is_sloped, rise, nothing)


def _on_line(at: Op, x0: Op, x1: Op, y0: Op, y1: Op) -> Op:
    """Where one end is infinite, the other may still give a number."""
    slope = _dual(DIVIDE, _dual(SUBTRACT, y1, y0), _dual(SUBTRACT, x1, x0))
    onward, back = (
        _dual(ADD, _dual(MULTIPLY, slope, _dual(SUBTRACT, at, x)), y)
        for x, y in ((x0, y0), (x1, y1))
    )
    found = Cond(Unary(ISNAN, BOOL, onward), back, onward)
    level = _dual(LOGICAL_AND, _dual(EQUAL, y0, y1), _dual(LESS, x0, at))
    level = _dual(LOGICAL_AND, level, Unary(ISNAN, BOOL, found))
    return Cond(_dual(LOGICAL_OR, _dual(EQUAL, at, x0), level), y0, found)
