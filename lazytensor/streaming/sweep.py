"""One pass over the data: some nodes, computed together a tile at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..ops.coordinates import Window, whole
from ..ops.library import MatMul
from ..ops.node import Op
from ..ops.reduction import ArgReduce, Fold, Reduce, Total
from ..regions.cuts import Cut, Need, cut
from ..runtime import flags
from ..runtime.types import Array, Shape
from .cropping import Cropping
from .storage import Storage
from .tile import Tile


class Load(NamedTuple):
    """What computing a tile takes."""

    memory: float
    """The bytes that it holds at once."""
    traffic: float
    """The bytes that it reads and writes, in whole grains."""
    work: float
    """Element-operations."""


@dataclass(frozen=True)
class Sweep:
    """Tiles are boxes of `space`: the results' common axes, then the terms that they combine."""

    results: Sequence[Op]
    shape: Shape
    terms: Shape
    tile: Shape
    inputs: Sequence[Op]
    """The results of earlier sweeps that it reads."""
    room: float
    """The bytes from which a gather looks at its indices, rather than read all of its source."""
    load: Load = Load(0, 0, 0)  # noqa: RUF009
    """What one tile takes."""

    @property
    def space(self) -> Shape:
        return (*self.shape, *self.terms)

    @property
    def counts(self) -> Shape:
        """The tiles along each axis."""
        return tuple(-(-extent // n) for extent, n in zip(self.space, self.tile, strict=True))

    @property
    def count(self) -> int:
        return math.prod(self.counts)

    @property
    def partials(self) -> int:
        """How many consecutive tiles are combined into one box of the results."""
        return math.prod(self.counts[len(self.shape) :])

    @property
    def layouts(self) -> dict[Op, Storage]:
        """Stand-ins for its inputs, which are enough to plan."""
        return {node: Storage(node.shape, node.dtype) for node in self.inputs}

    def box(self, index: Sequence[int]) -> Window:
        """The tile at a position in the grid."""
        steps = zip(index, self.tile, self.space, strict=True)
        return tuple(range(k * n, min(k * n + n, extent)) for k, n, extent in steps)

    def boxes(self) -> Iterator[Window]:
        return map(self.box, itertools.product(*map(range, self.counts)))

    def spans(self, node: Op, box: Window) -> Window:
        """The part of a result that a tile computes, or contributes to."""
        return (*box[: len(self.shape)], *whole(node.shape[len(self.shape) :]))

    def needs(self, box: Window) -> list[Need]:
        if self.partials == 1:
            return [(node, self.spans(node, box)) for node in self.results]
        return [need for each in self._cuts(box) for need in each.needs]

    def _cuts(self, box: Window) -> list[Cut]:
        return [cut(node, box[: node.ndim], box[node.ndim :]) for node in self.results]

    def cut(self, box: Window, kept: Mapping[Op, Storage]) -> Tile:
        """A tile's graph. Where `partials` is more than 1, it combines only its own terms."""
        inputs = {node: kept[node] for node in self.inputs}
        built = Cropping(self.needs(box), inputs, self.room).build()
        if self.partials == 1:
            return Tile(built)
        given = iter(built)
        folds = [build(*[next(given) for _ in needs]) for needs, build in self._cuts(box)]
        return Tile([each for node in folds for each in _partial_nodes(node)])

    def partial(self, box: Window, arrays: Iterable[Array]) -> list[Any]:
        """A tile's values as a partial for each result, in the form that it merges."""
        given = iter(arrays)
        return [
            (found, next(given) + box[-1].start) if isinstance(node, ArgReduce) else found
            for node, found in zip(self.results, given, strict=True)
        ]

    @flags.quiet
    def merge(self, partials: Iterable[list[Any]]) -> list[Any]:
        """Consecutive partials as one."""
        totals = list(map(Total, self._folds))
        for partial in partials:
            for total, each in zip(totals, partial, strict=True):
                total.add(each)
        return [total.joined() for total in totals]

    @flags.quiet
    def finish(self, total: list[Any]) -> list[Array]:
        """One box of each result, from the merger of all its partials."""
        return [np.asarray(n.finish(t), n.dtype) for n, t in zip(self._folds, total, strict=True)]

    @property
    def _folds(self) -> list[Fold]:
        return [node for node in self.results if isinstance(node, Fold)]


def _partial_nodes(node: Op) -> list[Op]:
    """The nodes whose values are what a fold's `merge` takes."""
    found = [MatMul.unrounded(*node.inputs) if isinstance(node, MatMul) else node]
    if isinstance(node, ArgReduce):
        found.insert(0, Reduce(node.fold, node.inputs[0], node.axes))
    found[0].origin = node.origin
    return found
