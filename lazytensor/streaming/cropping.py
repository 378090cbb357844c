"""Rewrites a graph as a smaller one that computes only some boxes of it.

`regions.walker` computes a region at once, in NumPy. This gives a graph instead, which can be
measured, sent to another process, and fused on any platform.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..ops.coordinates import Window, grid, shape_of, size_of, spread, within
from ..ops.indexed import Gather, Scatter
from ..ops.leaves import External
from ..ops.movement import covering_run, crop
from ..ops.node import Op
from ..ops.origin import called
from ..regions import cuts
from ..regions.cuts import Cut, Need, cut, widened
from ..regions.sets import Box, span_of
from ..regions.walker import Agenda, blocks
from ..runtime.types import Array
from .storage import Callback, Memory, Source, Storage

# A box is compared with this many of its neighbours, to see whether one box can serve both.
_NEIGHBOURS = 8
# Shifts by many different amounts double the boxes at each step, so past this many they are one.
_MOST_BOXES = 1024


class Part:
    """One box of one node: either it is read from `source`, or `cut` makes it."""

    source: Source | None = None
    cut: Cut
    built: Op

    def __init__(self, spans: Window) -> None:
        self.spans = spans


class Cropping:
    """The parts of every node that some needs come to, consumers first."""

    def __init__(
        self,
        needs: Sequence[Need],
        kept: Mapping[Op, Storage],
        room: float | None = None,
        estimating: bool = False,
    ) -> None:
        """Nodes in `kept` are read from there.

        With `room`, a part whose inputs only its indices can pick out of more bytes than that is
        left to `regions.walker`. Its likely needs are followed only when `estimating`.
        """
        self.parts: dict[Op, list[Part]] = {}
        self._needs = needs
        self._tiling = room is not None
        self._serving: dict[Need, Part] = {}
        self._agenda: Agenda[Window] = Agenda()
        self._ask(needs)
        with called("tile"):
            while self._agenda.needs:
                node, asked = self._agenda.pop()
                source = _source(node, kept)
                for part in self._assign(node, asked, widen=source is None):
                    if source is not None:
                        part.source = source.part(part.spans)
                        continue
                    likely = None if room is None else _likely_needs(node, part.spans, room)
                    if likely is not None and not estimating:
                        reader = functools.partial(_restricted, node, kept)
                        part.source = Source(Callback(node.shape, node.dtype, reader), part.spans)
                        continue
                    part.cut = cut(node, part.spans)
                    if likely is not None:
                        part.cut = part.cut._replace(needs=likely)
                    self._ask(part.cut.needs)

    def _ask(self, needs: Sequence[Need]) -> None:
        for node, spans in needs:
            if all(spans):
                self._agenda.add(node, spans)

    def _assign(self, node: Op, asked: list[Window], widen: bool) -> list[Part]:
        """Serve the boxes that are asked of a node from few parts, wasting little."""
        parts = self.parts[node] = []
        for spans in sorted(set(asked), key=lambda box: [(s[0], s[-1]) for s in box]):
            wide = widened(node, spans, self._tiling) if widen else spans
            for part in reversed(parts[-_NEIGHBOURS:]):
                hull = tuple(map(span_of, zip(part.spans, wide, strict=True)))
                crowded = len(parts) >= _MOST_BOXES
                if crowded or size_of(hull) <= 2 * (size_of(part.spans) + size_of(wide)):
                    part.spans = widened(node, hull, self._tiling) if widen else hull
                    break
            else:
                parts.append(part := Part(wide))
            self._serving[node, spans] = part
        return parts

    def build(self) -> list[Op]:
        """A node for each need. They share no node with the graph that they come from."""
        with called("tile"):
            for node, parts in reversed(self.parts.items()):
                for part in parts:
                    if part.source is not None:
                        part.built = part.source
                        continue
                    inputs = [self._take(*each) for each in part.cut.needs]
                    part.built = part.cut.build(*inputs)
                    if part.built not in inputs:
                        part.built.origin = node.origin
            return [self._take(*each) for each in self._needs]

    def _take(self, node: Op, spans: Window) -> Op:
        if not all(spans):
            return Source(Memory(np.empty(shape_of(spans), node.dtype)))
        part = self._serving[node, spans]
        taken = crop(part.built, within(part.spans, spans))
        taken.origin = part.built.origin
        return taken


def _source(node: Op, kept: Mapping[Op, Storage]) -> Source | None:
    """The node as something to read, unless it has to be computed."""
    if node in kept:
        return Source(kept[node])
    if node.buffer is not None:
        return Source(Memory(node.buffer._kept()))
    if isinstance(node, Source):
        return node
    if isinstance(node, External):
        return Source(Callback(node.shape, node.dtype, node.reader))
    return None


def _restricted(node: Op, kept: Mapping[Op, Storage], spans: Window) -> Array:
    known = {
        each: (Box.whole(each.shape), storage.array)
        for each, storage in kept.items()
        if isinstance(storage, Memory)
    }
    return spread(blocks([(node, grid(spans))], known)[0], shape_of(spans))


def _likely_needs(node: Op, spans: Window, room: float) -> list[Need] | None:
    """Boxes as large as those that a node reads, if only its indices' values can say which.

    A gather from a box of no more than `room` bytes takes all of that box instead.
    """
    if isinstance(node, Scatter) and size_of(spans) < node.size:
        return cuts.needs(node, spans)[:3]
    if not isinstance(node, Gather):
        return None
    (source, every), *indices = cuts.needs(node, spans)
    if size_of(every) * source.dtype.itemsize <= room:
        return None
    start, stop = node.axis, node.axis + len(indices)
    choices = math.prod(source.shape[start:stop])
    picks = min(size_of(spans) * choices // size_of(every), choices)
    first = covering_run(0, picks - 1, source.shape[start:stop])
    return [(source, (*every[:start], *first, *every[stop:])), *indices]
