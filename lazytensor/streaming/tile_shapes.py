"""Chooses the shape of a sweep's tiles, by measuring what a few of them would take."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from ..ops.coordinates import Window, replaced, size_of, whole
from ..ops.movement import Movement
from ..ops.node import MINOR, Op
from ..runtime.memory import format_bytes
from .cropping import Cropping
from .storage import Storage
from .sweep import Load, Sweep

# No tile reads more of a gather's source than this, without looking at the indices.
_MOST_GATHER_BYTES = 32 << 20
# A halving helps if it leaves no more than this share of a tile's strain.
_RELIEF = 0.9


class Budget(NamedTuple):
    """The limits on a tiled evaluation."""

    tile_bytes: float
    """What a tile should hold."""
    most_bytes: float
    """What a tile may hold, if it can't be smaller."""
    kept_bytes: float
    """What the results that later sweeps read may hold."""
    shares: int = 1
    """Into how many tiles the work is split even if it fits, so that workers can share it."""
    tile_work: float = math.inf

    @property
    def gather_bytes(self) -> float:
        """Past this, a gather looks at its indices rather than read all of its source."""
        return min(self.tile_bytes / 4, _MOST_GATHER_BYTES)

    def strain(self, load: Load) -> float:
        """How many times too large a tile is."""
        return max(load.memory / self.tile_bytes, load.work / self.tile_work)


def sample(sweep: Sweep, box: Window) -> Cropping:
    """The parts of the graph that a tile involves."""
    return Cropping(sweep.needs(box), sweep.layouts, sweep.room, estimating=True)


def middle(sweep: Sweep) -> list[int]:
    """The position of a tile with full extents, and with neighbours if any has."""
    return [(count - 1) // 2 for count in sweep.counts]


def measure(sweep: Sweep, box: Window) -> Load:
    """What a tile takes. Kernels store few intermediates, so twice the largest is allowed for."""
    memory = traffic = largest = 0
    work = 0.0
    for node in sweep.results:
        spans = sweep.spans(node, box)
        memory += _bytes(node, spans)
        traffic += Storage(node.shape, node.dtype).traffic(spans)
        if sweep.partials > 1:
            work += node.work * size_of(box) / math.prod(sweep.space)
    for node, parts in sample(sweep, box).parts.items():
        for part in parts:
            count = size_of(part.spans)
            if part.source is not None:
                memory += count * node.dtype.itemsize
                traffic += part.source.storage.traffic(part.source.spans)
                continue
            work += node.work * count / node.size
            if not isinstance(node, Movement):
                largest = max(largest, count * node.dtype.itemsize)
            if not node.fusible:
                largest = max([largest, *(_bytes(*each) for each in part.cut.needs)])
    return Load(memory + 2 * largest, traffic, work)


def _bytes(node: Op, spans: Window) -> int:
    return size_of(spans) * node.dtype.itemsize


def shaped(sweep: Sweep, budget: Budget) -> Sweep:
    """The sweep with tiles that fit the budget, or that take twice the least that any can.

    Starting from one tile, it halves whichever axis adds least to the total traffic and work.
    """
    best = loaded(sweep)
    if budget.strain(best.load) <= 1:
        return best
    smallest = loaded(replace(sweep, tile=(1,) * len(sweep.space)))
    if smallest.load.memory > budget.most_bytes:
        return smallest
    enough = max(2 * budget.strain(smallest.load), 1)

    def fits(each: Sweep) -> bool:
        return budget.strain(each.load) <= enough and each.load.memory <= budget.most_bytes

    chunks = [_chunks_along(sweep, axis) for axis in range(len(sweep.space))]
    tried = []
    while not fits(best):
        tried.append(best.tile)
        best = loaded(_best_halving(best, chunks, budget))
    # A halving that looked best at the time may have been needless.
    for axis in range(len(sweep.space)):
        for extent in sorted({tile[axis] for tile in tried if tile[axis] > best.tile[axis]}):
            if not fits(larger := loaded(_resized(best, axis, extent))):
                break
            best = larger
    return best


def _resized(sweep: Sweep, axis: int, extent: int) -> Sweep:
    return replace(sweep, tile=replaced(sweep.tile, axis, extent))


def _samples(sweep: Sweep) -> list[Window]:
    """The first, middle and last tiles."""
    corners = [0] * len(sweep.space), middle(sweep), [count - 1 for count in sweep.counts]
    return list(dict.fromkeys(map(sweep.box, corners)))


def loaded(sweep: Sweep) -> Sweep:
    """The sweep with its load: the most that any of its samples takes."""
    loads = [measure(sweep, box) for box in _samples(sweep)]
    return replace(sweep, load=Load(*map(max, zip(*loads, strict=True))))


def _chunks_along(sweep: Sweep, axis: int) -> set[int]:
    """The extents of the sources' chunks, on those of their axes that follow this one."""
    box = whole(sweep.space)
    every = sample(sweep, box).parts
    first = sample(sweep, replaced(box, axis, range(1))).parts
    found = set()
    for node, (part, *_) in first.items():
        if node in every and part.source is not None and (chunks := part.source.storage.chunks):
            spans = zip(chunks, part.spans, every[node][0].spans, strict=True)
            found |= {chunk for chunk, some, full in spans if len(some) < len(full)}
    return found | {math.lcm(*found)} if found else found


def _best_halving(sweep: Sweep, chunks: list[set[int]], budget: Budget) -> Sweep:
    """The cheapest tile of about half the size, among those that take less if any does.

    Where sources have chunks, it holds whole ones for as long as it can. Moving a byte costs about
    one element-operation.
    """
    strain = budget.strain(measure(sweep, sweep.box(middle(sweep))))

    def rank(halved: Sweep) -> tuple[bool, int, float]:
        box = halved.box(middle(halved))
        load = measure(halved, box)
        split = sum(n < min(units, default=0) for n, units in zip(halved.tile, chunks, strict=True))
        cost = (load.traffic + load.work) / size_of(box)
        return budget.strain(load) > _RELIEF * strain, split, cost

    halvings = [
        _resized(sweep, axis, half)
        for axis, extent in enumerate(sweep.tile)
        for unit in sorted(unit for unit in chunks[axis] if unit < extent) or [1]
        if (half := -(-extent // (2 * unit)) * unit) < extent
    ]
    return min(halvings, key=rank)


def refusal(sweep: Sweep, budget: Budget) -> MemoryError:
    """The error for a sweep whose smallest tile is too large, naming the op that makes it so."""
    box = max(_samples(sweep), key=lambda box: measure(sweep, box).memory)
    demanding = (
        node
        for node, parts in sample(sweep, box).parts.items()
        for part in parts
        if part.source is None
        and any(MINOR * _bytes(*n) > budget.most_bytes for n in part.cut.needs)
    )
    culprit = next(demanding, sweep.results[0])
    problem = (
        f"{culprit.name} can't be evaluated in tiles: even one of its elements needs "
        f"{format_bytes(sweep.load.memory)}, and the limit is {format_bytes(budget.most_bytes)}."
    )
    advice = "Apply it to a slice or along a shorter axis, or raise LAZYTENSOR_MEMORY_LIMIT."
    return MemoryError(f"{culprit.origin.cite(problem)}\n  {advice}")
