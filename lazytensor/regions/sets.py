"""Sets of elements of one array: a grid of positions, or a list of points."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..ops.coordinates import (
    Coordinate,
    Coordinates,
    Window,
    distinct,
    grid,
    pick,
    positions_of,
    ravel,
    separable,
    spread,
    unravel,
    whole,
)
from ..runtime.types import Array, Shape

Positions: TypeAlias = range | Array
"""Distinct positions on one axis, in increasing order."""

# Handling one more region of one node takes about as long as computing this many elements.
OVERHEAD = 4096
# Points cost more than slices do, so a box of more elements than this never becomes points.
_MOST_SCATTERED = 64
# A box that is simple to read may be this many times as large as what is wanted from it.
MOST_WASTE = 3


class Box:
    """Every combination of some positions on each axis. Its block has the array's own axes."""

    __slots__ = ("at", "axes", "shape", "size")

    def __init__(self, axes: tuple[Positions, ...]) -> None:
        self.axes = axes
        self.shape: Shape = tuple([len(positions) for positions in axes])
        self.size = math.prod(self.shape)
        self.at: Coordinates = grid(axes)

    @staticmethod
    def whole(shape: Shape) -> Box:
        return Box(whole(shape))

    @property
    def window(self) -> Window | None:
        return self.axes if all(type(p) is range for p in self.axes) else None  # type: ignore[return-value]

    def overlap(self, window: Window) -> tuple[Coordinates, Any, int]:
        """The elements that lie in a window, where they sit in the block, and how many they are."""
        parts = list(map(inside, self.axes, window))
        count = math.prod(len(positions) for positions, _ in parts)
        key: tuple[Any, ...] = tuple(where for _, where in parts)
        if not all(isinstance(where, slice) for where in key):
            key = np.ix_(*(np.arange(n)[where] for n, where in zip(self.shape, key, strict=True)))
        return grid([positions for positions, _ in parts]), key, count

    def extract(self, block: Array, at: Coordinates) -> Array:
        """The part of this region's block that lies at `at`."""
        if at is self.at:
            return block
        block = block[(*(None,) * (len(self.axes) - block.ndim), ...)]
        axes = zip(block.shape, self.axes, at, strict=True)
        return pick(block, tuple([_locate(p, c) if extent > 1 else 0 for extent, p, c in axes]))

    def nearest(self, at: Coordinates) -> Coordinates:
        """Coordinates, moved where need be to lie between the first and last positions."""
        moved = []
        for coordinate, positions in zip(at, self.axes, strict=True):
            used, low, high = positions_of(coordinate), int(positions[0]), int(positions[-1])
            if used[0] < low or used[-1] > high:
                clipped = np.clip(np.asarray(coordinate), low, high)
                coordinate = clipped if clipped.ndim else int(clipped)
            moved.append(coordinate)
        return tuple(moved)

    def covers(self, other: Region) -> bool:
        if isinstance(other, Points):
            return all(map(_contains, self.axes, map(positions_of, other.at)))
        return all(map(_contains, self.axes, other.axes))


class Points:
    """Scattered elements, by increasing row-major offset. Its block has one dimension."""

    __slots__ = ("at", "extents", "offsets", "shape", "size")

    def __init__(self, offsets: Array, extents: Shape) -> None:
        self.offsets = offsets
        self.extents = extents
        self.size = len(offsets)
        self.shape: Shape = (self.size,)
        self.at: Coordinates = unravel(offsets, extents)

    def overlap(self, window: Window) -> tuple[Coordinates, Any, int]:
        (found,) = np.nonzero(np.logical_and.reduce(list(map(_are_in, self.at, window))))
        return tuple(coordinate[found] for coordinate in self.at), found, len(found)

    def extract(self, block: Array, at: Coordinates) -> Array:
        """The part of this region's block that lies at `at`."""
        if at is self.at:
            return block
        found = _ranks(self.offsets, np.asarray(ravel(at, self.extents)))
        return np.asarray(spread(block, self.shape)[found])

    def covers(self, other: Region) -> bool:
        return other.size <= self.size and _contains(self.offsets, offsets(other, self.extents))


Region: TypeAlias = Box | Points


def offsets(region: Region, extents: Shape) -> Array:
    """The row-major offsets of a region's elements, in increasing order."""
    if isinstance(region, Points):
        return region.offsets
    return np.asarray(ravel(region.at, extents)).reshape(-1)


def enclose(at: Coordinates, extents: Shape) -> Region:
    """A region that holds the elements at `at`, with few others."""
    box = Box(tuple([positions_of(coordinate) for coordinate in at]))
    if separable(at) is None:
        wanted = np.asarray(ravel(at, extents))
        if box.size > 2 * wanted.size:
            return Points(distinct(wanted), extents)
    return box


def merge(regions: list[Region], extents: Shape) -> list[Region]:
    """For each region, one that covers it. Regions share a cover where that wastes little."""
    several = list(dict.fromkeys(regions))
    if len(several) < 2:
        return regions
    boxes = [region for region in several if isinstance(region, Box)]
    if len(boxes) == len(several) and (hull := _hull(boxes)):
        return [hull] * len(regions)
    groups: list[tuple[Box, list[Box]]] = []
    for box in sorted(boxes, key=lambda box: -box.size):
        if box.size > _MOST_SCATTERED:
            _join(box, groups)
    cover: dict[Region, Region] = {box: hull for hull, members in groups for box in members}
    for region in several:
        if region not in cover and (hull := next((h for h, _ in groups if h.covers(region)), None)):
            cover[region] = hull
    scattered = [region for region in several if region not in cover]
    if len(scattered) > 1:
        union = distinct(np.concatenate([offsets(region, extents) for region in scattered]))
        cover |= dict.fromkeys(scattered, Points(union, extents))
    return [cover.get(region, region) for region in regions]


def tiles(shape: Shape, elements: int) -> Iterator[tuple[range, ...]]:
    """Cut an array into even row-major runs of at most this many elements."""
    steps = []
    for extent in reversed(shape):
        count = -(-extent // max(elements, 1))
        steps.append(-(-extent // count) if extent else 1)
        elements //= max(extent, 1)
    cuts = [range(0, n, step) for n, step in zip(shape, reversed(steps), strict=True)]
    counts = tuple(map(len, cuts))
    for number in range(math.prod(counts)):
        corner = (cut[k] for cut, k in zip(cuts, unravel(number, counts), strict=True))
        yield tuple(range(k, min(k + c.step, c.stop)) for k, c in zip(corner, cuts, strict=True))


def inside(positions: Positions, span: range) -> tuple[Any, Any]:
    """Those of some positions that lie in a span, with where they sit among the positions."""
    if isinstance(positions, range):
        first, stop = (
            max(-((positions.start - k) // positions.step), 0) for k in (span.start, span.stop)
        )
        positions = positions[first:stop]
        period = span.step // math.gcd(span.step, positions.step)
        skip = next((k for k, p in enumerate(positions[:period]) if p in span), len(positions))
        return positions[skip::period], slice(first + skip, first + len(positions), period)
    (found,) = np.nonzero(_are_in(positions, span))
    return positions[found], found


def span_of(spans: Sequence[range]) -> range:
    """The shortest range that holds some others."""
    first, last = min(span[0] for span in spans), max(span[-1] for span in spans)
    steps = [span.step for span in spans if len(span) > 1]
    return range(first, last + 1, math.gcd(*(span[0] - first for span in spans), *steps) or 1)


def _are_in(positions: Array, span: range) -> Array:
    found: Array = (positions >= span.start) & (positions < span.stop)
    return found if span.step == 1 else found & ((positions - span.start) % span.step == 0)


def _hull(boxes: list[Box]) -> Box | None:
    """One box that covers these, if computing it is cheaper than computing them one by one."""
    axes = []
    for positions in zip(*(box.axes for box in boxes), strict=True):
        if (union := _union(positions)) is None:
            return None
        axes.append(union)
    wanted = sum(box.size for box in boxes)
    # An element may be dear, as a sum's is, so even a small hull wastes only so much.
    most = wanted + min(MOST_WASTE * wanted, OVERHEAD)
    return Box(tuple(axes)) if math.prod(map(len, axes)) <= most else None


def _join(box: Box, groups: list[tuple[Box, list[Box]]]) -> None:
    """Add a box to the first group whose hull gains from it, or else start a group."""
    for k, (hull, members) in enumerate(groups):
        if joined := hull if hull.covers(box) else _hull([hull, box]):
            members.append(box)
            groups[k] = joined, members
            return
    groups.append((box, [box]))


def _as_array(positions: Positions) -> Array:
    if isinstance(positions, range):
        return np.arange(positions.start, positions.stop, positions.step)
    return positions


def _contains(outer: Positions, inner: Positions) -> bool:
    if len(inner) > len(outer) or inner[0] < outer[0] or inner[-1] > outer[-1]:
        return False
    if isinstance(outer, range):
        if isinstance(inner, range):
            return inner[0] in outer and (len(inner) == 1 or inner.step % outer.step == 0)
        return not ((inner - outer.start) % outer.step).any()
    wanted = _as_array(inner)
    return bool((outer[np.searchsorted(outer, wanted)] == wanted).all())


def _union(several: Sequence[Positions]) -> Positions | None:
    """Positions that include all these, unless that would turn long ranges into a list."""
    spans = [positions for positions in several if isinstance(positions, range)]
    if len(spans) == len(several) and len(hull := span_of(spans)) <= sum(map(len, set(spans))):
        return hull
    if any(len(span) > OVERHEAD for span in spans):
        return next((span for span in spans if all(_contains(span, p) for p in several)), None)
    return positions_of(np.concatenate([_as_array(positions) for positions in several]))


def _locate(positions: Positions, coordinate: Coordinate) -> Coordinate:
    """Where a coordinate's values sit among a box's positions."""
    if isinstance(positions, range):
        shifted = coordinate - positions.start if positions.start else coordinate
        return shifted if positions.step == 1 else shifted // positions.step
    found = _ranks(positions, np.asarray(coordinate))
    return found if found.ndim else int(found)


def _ranks(positions: Array, wanted: Array) -> Array:
    """`np.searchsorted`, which is several times quicker for many positions taken in order."""
    flat = wanted.reshape(-1)
    if min(flat.size, positions.size) <= OVERHEAD or (flat[1:] >= flat[:-1]).all():
        return np.searchsorted(positions, wanted)
    order, found = np.argsort(flat), np.empty_like(flat)
    found[order] = np.searchsorted(positions, flat[order])
    return found.reshape(wanted.shape)
