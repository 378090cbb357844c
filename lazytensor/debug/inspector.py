"""Looks at the elements of a graph: in NumPy where that is quick, and else with the kernels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..engine.evaluation import choose_target
from ..ops import table
from ..ops.coordinates import Window, bounds, grid, placed, shape_of, unravel
from ..ops.graph import pending
from ..ops.movement import crop, reshape
from ..ops.node import Op, Read
from ..ops.reduction import ArgReduce, Reduce
from ..regions.recipes import Recipe
from ..regions.sets import Region, tiles
from ..regions.walker import Restriction
from ..runtime.errors import OverwrittenError
from ..runtime.types import FLOAT64, Array, kind
from . import scratch
from .recollection import Recollection
from .wording import is_view

Index = tuple[int, ...]

# From this many elements, a search or a reduction is handed to the engine.
_HEAVY = 1 << 21
_CHUNK = 1 << 17


class Element(NamedTuple):
    """One element of one node."""

    node: Op
    at: Index


class Inspector(Restriction):
    """One look at a graph, which changes nothing in it. The caller holds the graph lock."""

    def __init__(self) -> None:
        super().__init__()
        self._totals: dict[Op, Op] = {}
        self._values: dict[Element, Any] = {}
        self.past = Recollection()

    def opened(self, element: Element) -> Element:
        """The same element, of a node that has its inputs if history can give them."""
        node = self.past.opened(element.node)
        if node is element.node:
            return element
        if element.node.buffer is not None and self.value(element) is not None:
            self._values[Element(node, element.at)] = self.value(element)
        return self.copied(element, Element(node, element.at))

    def behind_views(self, element: Element) -> Element:
        """The element of the array that it only shows."""
        while is_view(node := self.past.opened(element.node)):
            element = Element(*node.reads(element.at)[0])
        return element

    def value(self, element: Element) -> Any:
        """A NumPy scalar; `None` if it depends on memory that has been overwritten."""
        if element not in self._values:
            try:
                self._values[element] = self.read(*element)[()]
            except OverwrittenError:
                self._values[element] = None
        return self._values[element]

    def copied(self, element: Element, source: Element) -> Element:
        """Note that an element is a copy of `source`, whose value may be known in no other way."""
        if self._values.get(source) is None and self._values.get(element) is not None:
            self._values[source] = self._values[element]
        return source

    def recipe(self, node: Op, region: Region) -> Recipe:
        if node in self._totals:
            return Recipe([Read(self._totals[node], region.at)], np.asarray)
        if isinstance(node, Reduce) and region.size == 1 and node.cost >= _HEAVY:
            window = [range(k, k + 1) for k, _ in map(bounds, region.at)]
            total = self._evaluate(crop(node, window))
            return Recipe((), lambda: total.reshape(()))
        return super().recipe(node, region)

    def extremes(self, node: Op, window: Window, count: int, largest: bool) -> list[Index]:
        """Where the largest or smallest elements of a window are: NaNs first, ties in order."""
        shape = shape_of(window)
        if count == 1 and math.prod(shape) >= _HEAVY:
            row = table.MAXIMUM if largest else table.MINIMUM
            flat = reshape(crop(node, window), (math.prod(shape),))
            found = [int(self._evaluate(ArgReduce(row, flat, (0,))))]
        else:
            found = _lowest((_keys(chunk, largest) for chunk in self._chunks(node, window)), count)
        return [tuple(map(range.__getitem__, window, unravel(k, shape))) for k in found]

    def _chunks(self, node: Op, window: Window) -> Iterator[Array]:
        for tile in tiles(shape_of(window), _CHUNK):
            yield self.read(node, grid(placed(window, tile))).reshape(-1)

    def _evaluate(self, root: Op) -> Array:
        """Evaluate a node, keeping the grand totals that it takes on the way."""
        totals = [
            node
            for node in pending([root])
            if isinstance(node, Reduce) and node.size == 1 and node.cost >= _HEAVY
            if node.buffer is None and node not in self._totals
        ]
        roots = list(dict.fromkeys([root, *totals]))
        results = scratch.evaluate(roots, choose_target([root], None), self._totals)
        self._totals |= {n: stored for n, stored in zip(roots, results, strict=True) if n in totals}
        return results[0].read()


def _keys(values: Array, largest: bool) -> Array:
    """Numbers that are lowest for the values wanted."""
    if kind(values.dtype) in "fc":
        real = values.real.astype(FLOAT64)
        return np.where(np.isnan(values), np.nan, -real if largest else real)
    return ~values if largest else values


def _lowest(chunks: Iterator[Array], count: int) -> list[int]:
    """The offsets of the lowest keys, counting NaN as lowest of all."""
    best: Array = np.empty(0, bool)
    places: Array = np.empty(0, int)
    start = 0
    for keys in chunks:
        if len(best) < count:
            (better,) = np.nonzero(
                ~(keys > np.partition(keys, min(count, len(keys)) - 1)[:count].max())
            )
        else:
            (better,) = np.nonzero(~(keys >= best[-1]))
        best, places = (
            np.concatenate([best, keys[better]]),
            np.concatenate([places, start + better]),
        )
        order = np.lexsort((best, ~np.isnan(best)))[:count]
        best, places = best[order], places[order]
        start += len(keys)
        if len(best) == count and np.isnan(best[-1]):
            break
    return [int(place) for place in places]
