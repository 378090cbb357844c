"""Which elements of a node's inputs one of its elements comes from."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..ops import table
from ..ops.coordinates import Window, grid, size_of, unravel, whole
from ..ops.graph import pending
from ..ops.indexed import Repeats, Scatter, Search
from ..ops.interpolation import Interpolation
from ..ops.leaves import Constant
from ..ops.library import Routine
from ..ops.node import Op, lookups
from ..ops.pointwise import Check, Cond, Pointwise, Unary, cast
from ..ops.random import Random
from ..ops.reduction import Fold, Scan
from ..regions.cuts import needs
from ..runtime.types import FLOAT64, kind
from .inspector import Element, Index, Inspector
from .recollection import Recalled


class Causes(NamedTuple):
    """The elements that one element comes from."""

    elements: Sequence[Element]
    terms: int | None = None
    """How many there are in all, if `elements` are only the decisive ones."""


class Lane(NamedTuple):
    """A window of a node, all of which goes into one element of another."""

    node: Op
    window: Window


def causes(inspector: Inspector, element: Element, most: int) -> Causes:
    """What an element is computed from: only the branch taken, and at `most` decisive terms."""
    node, at = element
    copied = functools.partial(inspector.copied, element)
    if isinstance(node, Recalled) and node.sources:
        return Causes([_standing_for(inspector, source, at) for source in node.sources])
    if not node.inputs or isinstance(node, Random):
        return Causes([])
    if isinstance(node, Scatter):
        found = _scattered(inspector, node, element, most)
        return found if found.terms else Causes([copied(found.elements[0])])
    if isinstance(node, Routine) and node.name in ("sort", "argsort"):
        (lane,) = lanes(element)
        values = inspector.read(lane.node, grid(lane.window)).reshape(-1)
        place = int(np.argsort(values, kind="stable")[at[-1]])
        return Causes([Element(lane.node, (*at[:-1], place))], len(values))
    if isinstance(node, Repeats):
        (source,) = node.inputs
        return Causes([Element(source, unravel(int(inspector.read(node, at)), source.shape))])
    if isinstance(node, Search):
        (entries, (*row, places)), sought = node.reads(at)
        place = int(inspector.read(node, at))
        near = [Element(entries, (*row, k)) for k in places[max(place - 1, 0) : place + 1]]
        return Causes([Element(*sought), *near])
    if isinstance(node, Interpolation):
        return Causes(_interpolated(inspector, node, at))
    if isinstance(node, Fold) or any(range in map(type, where) for _, where in node.reads(at)):
        every = lanes(element)
        terms = [term for lane in every for term in _decisive(inspector, element, lane, most)]
        count = math.prod(node.terms) if node.terms else sum(size_of(w) for _, w in every)
        return Causes(terms, count)
    reads = node.reads(at)
    indices = {each: each.then(int(inspector.read(*each.read))) for each in lookups(reads)}
    first, *others = (Element(*read.given(indices)) for read in reads)
    if node.row is table.SCALE and inspector.value(first) == 0:
        return Causes([first])
    if isinstance(node, Cond):
        return Causes([first, copied(others[0 if inspector.read(*first) else 1])])
    if node.row or isinstance(node, Pointwise):
        return Causes([first] if isinstance(node, Check) else [first, *others])
    return Causes([copied(first), *(Element(*each.read) for each in indices)])


def _standing_for(inspector: Inspector, source: Op, at: Index) -> Element:
    """An element of an opaque step's input: one that is not finite, or else one at `at`."""
    is_inside = len(at) == source.ndim and all(map(operator.lt, at, source.shape))
    same = Element(source, at if is_inside else (0,) * source.ndim)
    if (value := inspector.value(same)) is None or not np.isfinite(value):
        return same
    (found,) = inspector.extremes(magnitude(source), whole(source.shape), 1, largest=True)
    largest = Element(source, found)
    return same if is_inside and np.isfinite(inspector.value(largest)) else largest


def lanes(element: Element) -> list[Lane]:
    """The part of each input that goes into one element of a reduction or a library call."""
    node, at = element
    if not (node.inputs and all(source.size for source in node.inputs)):
        return []
    return [Lane(*need) for need in needs(node, tuple(range(k, k + 1) for k in at))]


def magnitude(node: Op) -> Op:
    """The absolute values, in a dtype where they don't wrap."""
    if kind(node.dtype) not in "fc":
        node = cast(node, FLOAT64)
    return Unary(table.ABS, np.empty(0, node.dtype).real.dtype, node)


def _decisive(inspector: Inspector, element: Element, lane: Lane, most: int) -> list[Element]:
    """The terms that do most to settle an element: NaNs, and then what its op looks for."""
    row = element.node.fold if isinstance(element.node, Fold | Scan) else None
    if row in (table.MAXIMUM, table.MINIMUM, table.LOGICAL_OR, table.LOGICAL_AND):
        score, largest = lane.node, row in (table.MAXIMUM, table.LOGICAL_OR)
    else:
        vanishes = row is table.MULTIPLY and inspector.value(element) == 0
        score, largest = magnitude(lane.node), not vanishes
    return [Element(lane.node, at) for at in inspector.extremes(score, lane.window, most, largest)]


def _interpolated(inspector: Inspector, node: Interpolation, at: Index) -> list[Element]:
    """The place, and the points on either side of it or the value beyond an end."""
    places, knots, heights, left, right = node.inputs
    x, xs = inspector.read(places, at), inspector.read(knots, grid(whole(knots.shape)))
    if x < xs[0] or x > xs[-1]:
        return [Element(places, at), Element(left if x < xs[0] else right, ())]
    after = int(np.searchsorted(xs, x))
    near = range(knots.size)[after if x in xs else max(after - 1, 0) : after + 1]
    return [Element(places, at), *(Element(each, (k,)) for each in (knots, heights) for k in near)]


def _scattered(inspector: Inspector, node: Scatter, element: Element, most: int) -> Causes:
    (base, at), _, (values, (chosen,)) = node.reads(element.at)
    offsets, every = chosen.read
    hits = chosen.then(inspector.read(offsets, grid(every)))
    if not len(hits):
        return Causes([Element(base, at)])
    if node.ufunc is None:
        return Causes([Element(values, (int(hits[-1]),))])
    sizes = inspector.read(magnitude(values), (hits,))
    decisive = hits[np.lexsort((-sizes, ~np.isnan(sizes)))[:most]]
    # What a count adds is always 1, and what matters is where it was sent.
    is_count = all(type(each) is Constant for each in pending([values]) if not each.inputs)
    terms = [Element(offsets if is_count else values, (int(k),)) for k in decisive]
    return Causes([Element(base, at), *terms], len(hits) + 1)
