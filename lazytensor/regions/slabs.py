"""Computes a large region of one elementwise node in cache-sized slabs, on several threads."""

from __future__ import annotations

import numpy as np

from ..ops.coordinates import as_slice, spread
from ..ops.node import Op
from ..ops.pointwise import Pointwise
from ..ops.random import Random
from ..runtime import pool
from ..runtime.threads import share
from ..runtime.types import Array
from .recipes import Recipe, recipe
from .sets import Box, Region, tiles

_SLAB = 1 << 16
# Fewer elements than this don't repay starting the threads.
_LEAST_SIZE = 1 << 18


def threaded(node: Op, region: Region) -> Recipe:
    """The node's recipe, shared among threads if the region is large and arithmetic bounds it."""
    plain = recipe(node, region)
    large = region.size >= _LEAST_SIZE and node.cost > 1
    if not (large and isinstance(region, Box) and isinstance(node, Pointwise | Random)):
        return plain

    def combine(*blocks: Array) -> Array:
        varied = np.broadcast_shapes(*(block.shape for block in blocks), (1,) * len(region.shape))
        if isinstance(node, Pointwise) and varied != region.shape:
            return np.asarray(plain.combine(*blocks))
        result = pool.empty(region.shape, node.dtype)

        def fill(tile: tuple[range, ...]) -> None:
            key = tuple(map(as_slice, tile))
            slab = Box(tuple(positions[k] for positions, k in zip(region.axes, key, strict=True)))
            parts = (spread(block, region.shape)[key] if block.ndim else block for block in blocks)
            with np.errstate(all="ignore"):
                result[key] = node.combine(slab.at, *parts)

        slabs = list(tiles(region.shape, _SLAB))
        share(lambda first, last: [*map(fill, slabs[first:last])], len(slabs), len(slabs))
        return result

    return Recipe(plain.reads, combine)
