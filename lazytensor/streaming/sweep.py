"""One pass over the data: some nodes, computed together a tile at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..ops.library import MatMul
from ..ops.node import Op
from ..ops.pointwise import cast
from ..ops.reduction import ArgReduce, Reduce
from ..runtime.types import FLOAT32, Array, Shape, is_half
from .cropping import Cropping
from .cuts import Need, term_needs
from .storage import Spans, Storage, whole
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

    def box(self, index: Sequence[int]) -> Spans:
        """The tile at a position in the grid."""
        steps = zip(index, self.tile, self.space, strict=True)
        return tuple(range(k * n, min(k * n + n, extent)) for k, n, extent in steps)

    def boxes(self) -> Iterator[Spans]:
        return map(self.box, itertools.product(*map(range, self.counts)))

    def spans(self, node: Op, box: Spans) -> Spans:
        """The part of a result that a tile computes, or contributes to."""
        return (*box[: len(self.shape)], *whole(node.shape[len(self.shape) :]))

    def needs(self, box: Spans) -> list[Need]:
        if self.partials == 1:
            return [(node, self.spans(node, box)) for node in self.results]
        spans, terms = box[: len(self.shape)], box[len(self.shape) :]
        return [each for node in self._folds() for each in term_needs(node, spans, terms)]

    def _folds(self) -> list[Reduce | MatMul]:
        return [node for node in self.results if isinstance(node, Reduce | MatMul)]

    def cut(self, box: Spans, kept: Mapping[Op, Storage]) -> Tile:
        """A tile's graph. Where `partials` is more than 1, it combines only its own terms."""
        inputs = {node: kept[node] for node in self.inputs}
        built = Cropping(self.needs(box), inputs, self.room).build()
        if self.partials == 1:
            return Tile(built)
        given = iter(built)
        return Tile([each for node in self._folds() for each in _partial_nodes(node, given)])

    def partial(self, box: Spans, arrays: Iterable[Array]) -> list[Any]:
        """A tile's values as a partial for each result, in the form that `Reduce` merges."""
        given = iter(arrays)
        return [
            (next(given), next(given) + box[-1].start)
            if isinstance(node, ArgReduce)
            else next(given)
            for node in self.results
        ]

    def merge(self, partials: Iterable[list[Any]]) -> list[Any]:
        """Consecutive partials as one. They pair up as a binary counter's digits do."""
        stack: list[tuple[int, list[Any]]] = []
        with np.errstate(all="ignore"):
            for partial in partials:
                level = 0
                while stack and stack[-1][0] == level:
                    level, partial = level + 1, self._pair(stack.pop()[1], partial)
                stack.append((level, partial))
            total = stack.pop()[1]
            while stack:
                total = self._pair(stack.pop()[1], total)
        return total

    def _pair(self, earlier: list[Any], later: list[Any]) -> list[Any]:
        return [
            node.merge(first, second) if isinstance(node, Reduce) else np.add(first, second)
            for node, first, second in zip(self.results, earlier, later, strict=True)
        ]

    def finish(self, total: list[Any]) -> list[Array]:
        """One box of each result, from the merger of all its partials."""
        with np.errstate(all="ignore"):
            return [
                np.asarray(node.finish(each) if isinstance(node, Reduce) else each, node.dtype)
                for node, each in zip(self.results, total, strict=True)
            ]


def _partial_nodes(node: Reduce | MatMul, operands: Iterator[Op]) -> list[Op]:
    """The nodes that combine some of a result's terms."""
    if isinstance(node, MatMul):
        dtype = FLOAT32 if is_half(node.dtype) else node.dtype
        found: list[Op] = [MatMul(cast(next(operands), dtype), cast(next(operands), dtype))]
    else:
        source = next(operands)
        kinds = (Reduce, ArgReduce) if isinstance(node, ArgReduce) else (Reduce,)
        found = [kind(node.row, source, node.axes) for kind in kinds]
    for each in found:
        each.origin = node.origin
    return found
