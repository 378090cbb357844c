"""Computes a fused group a block at a time, so that NumPy's temporaries stay in cache."""

from __future__ import annotations

import numpy as np

from lazytensor.compiler.plan.steps import Group
from lazytensor.compiler.program import Memory, Program
from lazytensor.ops.coordinates import broadcast, grid, placed, shape_of, size_of, window_of
from lazytensor.ops.pointwise import Tabled
from lazytensor.ops.reduction import Reduce
from lazytensor.regions.sets import Box, tiles
from lazytensor.regions.walker import blocks
from lazytensor.runtime import flags
from lazytensor.runtime.threads import share

# Smaller blocks would stay in a nearer cache, but pay more for Python.
BLOCK_BYTES = 1 << 21
# An array is cut into about this many blocks, so that those in flight are a small share of it.
_LEAST_BLOCKS = 32
# A reduction down more rows than the first is taken at least this many columns at a time.
_LONG_COLUMN, _LEAST_COLUMNS = 64, 4096


class Blocked:
    def __init__(self, group: Group, program: Program) -> None:
        self._group = group
        self._program = program
        self._boxes = {node: Box(program.windows[node]) for node in group.reads}
        # Regions are rounded up to boxes, whose spare elements may ask for what no result needs.
        sources = {source for node, _ in group.expansions for source in node.inputs}
        self._unneeded = {
            node: (Box.whole(node.shape), np.broadcast_to(np.zeros((), node.dtype), node.shape))
            for node in sources.difference(group.nodes, group.reads)
        }
        elements = BLOCK_BYTES // max(node.dtype.itemsize for node in group.nodes)
        elements = max(min(elements, group.widest // _LEAST_BLOCKS), elements // 4)
        self._most_in_flight = max(group.widest // (4 * elements), 2)
        # Down columns, a reduction cuts its own terms into chunks of whole rows.
        by_columns = any(
            isinstance(node, Reduce)
            and node.cost > _LONG_COLUMN
            and node.inputs[0].ndim - 1 not in node.axes
            for node in group.nodes
        )
        share_of_widest = elements * size_of(group.window) // group.widest
        # Each tile of a row would compute the row's reductions again.
        least = max(int(size_of(group.window) // group.rows), _LEAST_COLUMNS if by_columns else 1)
        self._tiles = list(tiles(shape_of(group.window), max(share_of_widest, least)))

    def __call__(self, memory: Memory) -> None:
        group, program = self._group, self._program
        known = {node: (box, program.data(memory, node)) for node, box in self._boxes.items()}
        known |= self._unneeded
        outputs = [program.data(memory, node) for node in group.results]
        if group.base is not None:
            outputs = [window_of(program.moved(memory, outputs[0], group.results[0]), group.window)]

        @flags.noting
        def compute(first: int, last: int) -> None:
            for tile in self._tiles[first:last]:
                if group.base is None:
                    at = grid(placed(group.window, tile))
                    requests = [(node, at) for node in group.results]
                else:
                    value = group.results[0].inputs[1]
                    requests = [(value, broadcast(grid(tile), value.shape))]
                (node, at), *others = requests
                if isinstance(node, Tabled) and node.row.is_ufunc and not (others or node in known):
                    # The last op writes the result, which spares the block a copy.
                    operands = blocks(node.reads(at), known)
                    node.row.function(*operands, out=window_of(outputs[0], tile))
                    continue
                found = blocks(requests, known)
                if len(found) > 1:
                    # One result may be a view of memory that another is about to overwrite.
                    found = [block if block.flags.owndata else np.array(block) for block in found]
                for output, block in zip(outputs, found, strict=True):
                    window_of(output, tile)[...] = block

        share(compute, len(self._tiles), len(self._tiles), self._most_in_flight)
