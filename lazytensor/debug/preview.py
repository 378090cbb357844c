"""Reads a few elements for display, giving up at once on those that would take long."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..ops.coordinates import Coordinates, block_shape
from ..ops.graph import pending
from ..ops.library import Routine
from ..ops.node import Op
from ..ops.reduction import Reduce
from ..regions.recipes import Recipe
from ..regions.sets import OVERHEAD, Box, Positions, Region
from ..regions.walker import Restriction
from ..runtime.errors import OverwrittenError, TraceError
from ..runtime.interrupts import let_through
from ..runtime.types import Array

# Element-operations: NumPy takes some tens of milliseconds over this many.
BUDGET = 50_000_000
# What a sort or a factorisation spends on each element that it reads.
_ROUTINE_COST = 64


class UnavailableError(Exception):
    """Why there are no values to show."""


class _Budgeted(Restriction):
    def __init__(self) -> None:
        super().__init__()
        self._left = BUDGET

    def _require(self, work: int) -> None:
        if work > self._left:
            raise UnavailableError("too costly to preview; print() or enqueue() computes it")

    def _spend(self, work: int) -> None:
        self._require(work)
        self._left -= work

    def recipe(self, node: Op, region: Region) -> Recipe:
        self._spend(2 * OVERHEAD + region.size * max(node.cost, 1))
        recipe = super().recipe(node, region)
        if recipe.staged and isinstance(node, Reduce):
            # Its chunks are paid for as they come, which would use up the budget before refusing.
            terms = node.inputs[0]
            each = sum(
                n.cost for n in pending([terms]) if n.size >= terms.size // 2 and not n.buffer
            )
            self._require(region.size * node.cost * each)
        if not node.fusible:
            read = sum(_size(at) for _, at in recipe.reads)
            self._spend(read * (_ROUTINE_COST if isinstance(node, Routine) else 1))
        return recipe


def _size(at: Coordinates) -> int:
    return math.prod(block_shape(at))


def preview(node: Op, axes: Sequence[Positions]) -> Array:
    """The elements at every combination of some positions, or an `UnavailableError`."""
    box = Box(tuple(axes))
    try:
        return _Budgeted().read(node, box.at).reshape(box.shape)
    except TraceError:
        raise UnavailableError("no values while jit or vmap is tracing") from None
    except (IndexError, ValueError, OSError, OverwrittenError) as error:
        let_through(error)
        cause = str(error).partition("\n")[0]
        raise UnavailableError(f"computing it raises {type(error).__name__}: {cause}") from None
