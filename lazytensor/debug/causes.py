"""Which elements of a node's inputs one of its elements comes from."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..ops import table
from ..ops.coordinates import Coordinates, Line, broadcast, leading, ravel
from ..ops.indexed import Gather, Scatter
from ..ops.library import MatMul, Routine
from ..ops.movement import Movement
from ..ops.node import Op, Request
from ..ops.patchwork import Patchwork
from ..ops.pointwise import Check, Cond, Pointwise, Unary, cast
from ..ops.reduction import Reduce, Scan
from ..regions.sets import Box
from ..runtime.types import FLOAT64, kind
from .inspector import Element, Inspector, Window


class Causes(NamedTuple):
    """The elements that one element comes from."""

    elements: Sequence[Element]
    terms: int | None = None
    """How many there are in all, if `elements` are only the decisive ones."""


class Lane(NamedTuple):
    """A window of a node, all of which goes into one element of another."""

    node: Op
    window: Window

    @staticmethod
    def of(request: Request) -> Lane:
        node, at = request
        return Lane(node, tuple(c.span if type(c) is Line else range(c, c + 1) for c in at))

    @property
    def size(self) -> int:
        return math.prod(map(len, self.window))


def causes(inspector: Inspector, element: Element, most: int) -> Causes:
    """What an element is computed from: only the branch taken, and at `most` decisive terms."""
    node, at = element
    copied = functools.partial(inspector.copied, element)
    match node:
        case Cond():
            condition, then, otherwise = _operands(node, at)
            return Causes([condition, copied(then if inspector.read(*condition) else otherwise)])
        case Check():
            return Causes(_operands(node, at)[:1])
        case Pointwise():
            return Causes(_operands(node, at))
        case Gather():
            indices = [Element(*request) for request in node.index_requests(at)]
            picked = node.indexed_coordinates(at, tuple(int(inspector.read(*i)) for i in indices))
            return Causes([copied(Element(node.inputs[0], picked)), *indices])
        case Movement():
            return Causes([copied(Element(node.inputs[0], node.source_coordinates(at)))])
        case Patchwork():
            return Causes([copied(Element(*node.source_of(at)))])
        case Scatter():
            found = _scattered(inspector, node, at, most)
            return found if found.terms else Causes([copied(found.elements[0])])
        case Routine(name="sort" | "argsort"):
            (lane,) = lanes(element)
            values = inspector.read(lane.node, Box(lane.window).at).reshape(-1)
            place = int(np.argsort(values, kind="stable")[at[-1]])
            return Causes([Element(lane.node, (*at[:-1], place))], lane.size)
        case Reduce() | Scan() | MatMul() | Routine():
            every = lanes(element)
            terms = [term for lane in every for term in _decisive(inspector, element, lane, most)]
            count = node.inner if isinstance(node, MatMul) else sum(lane.size for lane in every)
            return Causes(terms, count)
    return Causes([])


def lanes(element: Element) -> list[Lane]:
    """The part of each input that goes into one element of a reduction or a library call."""
    node, at = element
    if not all(source.size for source in node.inputs):
        return []
    match node:
        case Reduce():
            requests = [
                Request(node.inputs[0], node.source_coordinates(at, leading(node.extents, 0)))
            ]
        case Scan():
            before, after = at[: node.axis], at[node.axis + 1 :]
            requests = [
                Request(node.inputs[0], (*before, *leading((at[node.axis] + 1,), 0), *after))
            ]
        case MatMul():
            requests = list(node.factors(at, *leading((node.inner,), 0)))
        case _:
            assert isinstance(node, Routine)
            requests = node.lane_requests(at, 0)
    return [Lane.of(request) for request in requests]


def magnitude(node: Op) -> Op:
    """The absolute values, in a dtype where they don't wrap."""
    if kind(node.dtype) not in "fc":
        node = cast(node, FLOAT64)
    return Unary(table.ABS, np.empty(0, node.dtype).real.dtype, node)


def _operands(node: Op, at: Coordinates) -> list[Element]:
    return [Element(source, broadcast(at, source.shape)) for source in node.inputs]


def _decisive(inspector: Inspector, element: Element, lane: Lane, most: int) -> list[Element]:
    """The terms that do most to settle an element: NaNs, and then what its op looks for."""
    row = element.node.row if isinstance(element.node, Reduce | Scan) else None
    if row in (table.MAXIMUM, table.MINIMUM, table.LOGICAL_OR, table.LOGICAL_AND):
        score, largest = lane.node, row in (table.MAXIMUM, table.LOGICAL_OR)
    else:
        vanishes = row is table.MULTIPLY and inspector.value(element) == 0
        score, largest = magnitude(lane.node), not vanishes
    return [Element(lane.node, at) for at in inspector.extremes(score, lane.window, most, largest)]


def _scattered(inspector: Inspector, node: Scatter, at: Coordinates, most: int) -> Causes:
    base, offsets, values = node.inputs
    targets = inspector.read(offsets, Box.whole(offsets.shape).at) if offsets.size else np.empty(0)
    hits = np.flatnonzero(targets == ravel(at, node.shape))
    if not len(hits):
        return Causes([Element(base, at)])
    if node.parameters is None:
        return Causes([Element(values, (int(hits[-1]),))])
    sizes = inspector.read(magnitude(values), (hits,))
    decisive = hits[np.lexsort((-sizes, ~np.isnan(sizes)))[:most]]
    return Causes(
        [Element(base, at), *(Element(values, (int(k),)) for k in decisive)], len(hits) + 1
    )
