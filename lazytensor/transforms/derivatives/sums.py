"""Adds up the terms of a cotangent, each at the cost of the part in which it isn't zero."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from ...ops.coordinates import Window
from ...ops.indexed import Scatter
from ...ops.leaves import Constant
from ...ops.movement import AxisMap, Mapped, crop
from ...ops.node import Op
from ...ops.patchwork import Pad, Update
from ...ops.pointwise import Cond, cast
from ...ops.state import Claim
from ...runtime.types import Shape, unrounded
from ...tensor.intake import constant
from ..building import added, zeros

# So few elements are sooner computed than a kernel is launched to write some of them.
_FEW = 256

WHOLE, PARTIAL, BRANCHED = range(3)
"""How far a cotangent's zeros stand for discarded values: not at all, by any op, or by `where`."""


class Placed(NamedTuple):
    """Values for a window, with zeros around them."""

    window: Window
    node: Op


class Scattered(NamedTuple):
    """Values for some row-major offsets, with zeros elsewhere."""

    offsets: Op
    node: Op


class Gated(NamedTuple):
    """Values for where a condition is `side`, with zeros elsewhere.

    Slopes multiply the values alone, so a branch is discarded once, rather than at each of its ops.
    """

    condition: Op
    side: bool
    node: Op
    masking: int
    """That of the values."""

    def shut(self) -> Op:
        arms = self.node, constant(0, self.node.dtype)
        return Cond(self.condition, *(arms if self.side else arms[::-1]))


Term = Op | Placed | Scattered | Gated


class Flow(NamedTuple):
    """A node's cotangent, on its way to the inputs that are `wanted`."""

    node: Op
    masking: int
    wanted: Sequence[bool]
    gated: Gated | None
    """The same cotangent, if it all lies behind one gate."""


class Sum:
    """The terms of one node's cotangent. A small window's is added in place, at its own cost."""

    def __init__(self, of: Op) -> None:
        self.masking = BRANCHED
        self._form = of.shape, of.dtype
        self._dense: Op | None = None
        self._cleared: Op | None = None
        self._gated: Gated | None = None
        self._placed: dict[Window, Op] = {}
        self._scattered: list[Scattered] = []
        self._claims: list[Claim] = []

    def add(self, term: Term, masking: int) -> None:
        self.masking = min(self.masking, masking)
        if self._cleared and isinstance(term, Placed) and _restores(term, self._cleared):
            term, self._cleared = self._cleared.inputs[0], None
        elif isinstance(term, Placed) and 2 * term.node.size >= math.prod(self._form[0]):
            term = _padded(term.node, term.window, self._form[0])
        elif isinstance(term, Gated) and (known := self._gated) and known[:2] != term[:2]:
            term = term.shut()
        self._claims.append((term if isinstance(term, Op) else term.node).state.claim())
        if isinstance(term, Placed):
            self._placed[term.window] = added(self._placed.get(term.window), term.node)
        elif isinstance(term, Scattered):
            self._scattered.append(term)
        elif isinstance(term, Gated):
            if known := self._gated:
                masking = min(known.masking, term.masking)
                term = term._replace(node=added(known.node, term.node), masking=masking)
            self._gated = term
        elif self._cleared is None and _is_cleared(term):
            self._cleared = term
        else:
            self._dense = added(self._dense, term)

    def flow(self, wanted: Sequence[bool]) -> Flow:
        others = self._dense or self._cleared or self._placed or self._scattered
        gated = None if others else self._gated
        return Flow(self.total(), self.masking, wanted, gated)

    def total(self) -> Op:
        node, (shape, dtype) = self._dense, self._form
        if self._gated:
            node, self._gated = added(node, self._gated.shut()), None
        if cleared := self._cleared:
            if _is_cleared(cleared) and (refill := self._placed.pop(cleared.window, None)):
                cleared = Update(cleared.inputs[0], cleared.window, refill)
            node = added(node, cleared)
        for window, value in self._placed.items():
            if math.prod(shape) <= _FEW:
                node = added(node, _padded(value, window, shape))
            elif node is None:
                node = Update(zeros(shape, dtype), window, value)
            else:
                node = Update(node, window, added(crop(node, window), value))
        for offsets, values in self._scattered:
            # An index may repeat more often than half precision can count.
            base = cast(node or zeros(shape, dtype), wide := unrounded(dtype))
            node = cast(Scatter(base, offsets, cast(values, wide), np.add), dtype)
        assert node is not None
        self._dense, self._cleared, self._placed, self._scattered = node, None, {}, []
        self._claims = [node.state.claim()]
        return node


def _padded(value: Op, window: Window, shape: Shape) -> Op:
    """A window's values among zeros, in a form that fuses with other terms and is never stored."""
    if any(span.step > 1 for span in window):
        return Update(zeros(shape, value.dtype), window, value)
    widths = [(span.start, n - span.stop) for span, n in zip(window, shape, strict=True)]
    return Pad(value, widths, constant(0, value.dtype))


def _is_cleared(node: Op) -> TypeGuard[Update]:
    """Whether a node has yet to write zeros, as the cotangent of a write's base does."""
    if type(node) is not Update or node.buffer is not None:
        return False
    value = node.inputs[1]
    return type(value) is Constant and not value.value


def _restores(term: Placed, cleared: Op) -> bool:
    """Whether a term puts back what was cleared, as in the cotangent of `x[window] += y`."""
    window, value = term
    if not (_is_cleared(cleared) and cleared.window == window and isinstance(value, Mapped)):
        return False
    return value.axes == AxisMap.slicing(window) and value.inputs == cleared.inputs[:1]
