"""How NumPy computes a region of a node, from what the node says that it reads."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ops.coordinates import (
    Window,
    block_shape,
    grid,
    shape_of,
    size_of,
    spread,
    whole,
    window_of,
    within,
)
from ..ops.movement import Reshape
from ..ops.node import Lookup, Op, Read, lookups
from ..ops.patchwork import Patchwork
from ..ops.reduction import Fold, Total
from ..runtime.types import Array, Shape
from .sets import MOST_WASTE, Box, Region, tiles

# A fold takes about this many terms at a time, unless it has only a few times as many.
CHUNK_SIZE = 1 << 18


class Recipe(NamedTuple):
    """`combine` takes one block for each read."""

    reads: Sequence[Read]
    combine: Callable[..., Any]
    staged: bool = False
    """If true, the blocks decide what else is needed, and `combine` returns the next recipe."""


def recipe(node: Op, region: Region) -> Recipe:
    """How to compute the elements in a region, which is never empty."""
    if isinstance(node, Fold):
        return _folded(node, region)
    if isinstance(node, Patchwork):
        return _patched(node, region)
    if type(node) is Reshape and (found := _reshaped(node, region)):
        return found
    reads, combine = node.reads(region.at), functools.partial(node.combine, region.at)
    return resolved(reads, len(region.shape), combine)


def resolved(
    reads: Sequence[Read], rank: int, combine: Callable[..., Any], staged: bool = False
) -> Recipe:
    """A recipe whose reads have neither lookups nor lanes, and are not empty."""
    if not any(type(c) is Lookup or type(c) is range for _, at in reads for c in at):
        return Recipe(reads, combine, staged)
    if not (wanted := lookups(reads)):
        return _laid_out(reads, rank, combine, staged)

    def follow(*blocks: Array) -> Recipe:
        found = {each: _plain(each.then(_plain(b))) for each, b in zip(wanted, blocks, strict=True)}
        return _laid_out([read.given(found) for read in reads], rank, combine, staged)

    return resolved([each.read for each in wanted], rank, follow, staged=True)


def _plain(positions: Any) -> Any:
    is_one = isinstance(positions, np.ndarray) and positions.size == 1
    return positions.item() if is_one else positions


def _laid_out(
    reads: Sequence[Read], rank: int, combine: Callable[..., Any], staged: bool
) -> Recipe:
    """Lanes are read on dimensions in front of the block's, and handed over behind them."""
    lanes = [[c for c in at if type(c) is range] for _, at in reads]
    laid = []
    for (node, at), spans in zip(reads, lanes, strict=True):
        lines = iter(grid(spans, rank))
        laid.append(Read(node, tuple([next(lines) if type(c) is range else c for c in at])))
    shapes = [block_shape(at) for _, at in laid]

    def arrange(*blocks: Array) -> Any:
        given, arrays = iter(blocks), []
        for (node, _), spans, shape in zip(laid, lanes, shapes, strict=True):
            block = spread(next(given), shape) if all(shape) else np.empty(shape, node.dtype)
            if count := len(spans):
                block = _led_by(block, shape_of(spans), rank)
                block = np.moveaxis(block, range(count), range(-count, 0))
            arrays.append(block)
        return combine(*arrays)

    return Recipe([read for read, s in zip(laid, shapes, strict=True) if all(s)], arrange, staged)


def _led_by(block: Array, extents: Shape, rank: int) -> Array:
    """A block with dimensions in front of `rank` others, with those at their full extents."""
    padded = (1,) * (len(extents) + rank - block.ndim) + block.shape
    return spread(block, extents + padded[len(extents) :])


def _folded(node: Fold, region: Region) -> Recipe:
    count = math.prod(node.terms)
    if not count:
        function: Any = node.fold.function
        return Recipe((), lambda: function.reduce(np.empty(0, node.dtype), dtype=node.dtype))
    # A library's fold makes no array of its terms.
    if node.fusible and region.size * count > 4 * CHUNK_SIZE:
        chunks = tiles(node.terms, max(CHUNK_SIZE // region.size, 1))
        return _chunk(node, region, chunks, Total(node))
    return _terms(node, region, whole(node.terms), node.finish)


def _chunk(node: Fold, region: Region, chunks: Iterator[Window], total: Total) -> Recipe:
    if (terms := next(chunks, None)) is None:
        return Recipe((), lambda: node.finish(total.joined()))
    return _terms(node, region, terms, lambda p: _chunk(node, region, chunks, total.add(p)), True)


def _terms(
    node: Fold, region: Region, terms: Window, then: Callable[[Any], Any], staged: bool = False
) -> Recipe:
    """Fold some terms, and `then` pass on the partial result."""
    rank, extents = len(region.shape), shape_of(terms)

    def combine(*blocks: Array) -> Any:
        return then(node.partial(terms, *[_led_by(block, extents, rank) for block in blocks]))

    reads = node.reads((*region.at, *grid(terms, rank)))
    return resolved(reads, rank + len(terms), combine, staged)


def _patched(node: Patchwork, region: Region) -> Recipe:
    reads, keys = [], []
    for patch in node.patches(region.at):
        at, key, count = region.overlap(patch.window)
        if count:
            reads.append(patch.read(at))
            keys.append(key)
        if count == region.size:
            break

    def combine(*blocks: Array) -> Array:
        result = np.empty(region.shape, node.dtype)
        for key, block in zip(reversed(keys), reversed(blocks), strict=True):
            result[key] = block
        return result

    return Recipe(reads, combine if len(reads) > 1 else np.asarray)


def _reshaped(node: Reshape, region: Region) -> Recipe | None:
    """A window that fills most of a run is a view of it, which is quicker than picking elements."""
    if not (isinstance(region, Box) and region.size > 1 and (window := region.window)):
        return None
    runs = node.runs(window)
    source = sum((run.source for run in runs), ())
    made = sum((run.made for run in runs), ())
    if size_of(source) > MOST_WASTE * region.size:
        return None

    def combine(block: Array) -> Array:
        flat = spread(block, shape_of(source)).reshape([size_of(run.source) for run in runs])
        shaped = window_of(flat, [run.part for run in runs]).reshape(shape_of(made))
        return window_of(shaped, within(made, window))

    return Recipe([Read(node.inputs[0], grid(source))], combine)
