"""Loans that cost only what is lent, for a loop that holds a row while it writes the tensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..ops.leaves import Stored
from ..ops.node import LARGE_SIZE, MINOR, Op
from ..runtime import pool
from ..runtime.buffer import Buffer
from ..runtime.platform import Platform
from ..runtime.types import Array
from .cell import Cell, written
from .loans import Loan, same_bits
from .views import Mapping, Reshaping, Stage, laid_over

# A write during a loan leaves the borrower the whole storage. A tensor pays for this many copies.
_MOST_CUTS = 2


def kind_for(cell: Cell) -> type[Loan]:
    return PartialLoan if cell.cuts > _MOST_CUTS and cell.node.size >= LARGE_SIZE else Loan


class PartialLoan(Loan):
    """Room for all the storage, which is filled view by view until that has stopped paying."""

    def __init__(self, platform: Platform, node: Op, buffer: Buffer, lent_bytes: int) -> None:
        self.platform, self.is_whole = platform, False
        self._data = np.empty(node.shape, node.dtype)
        self._parts: list[tuple[Sequence[Stage], Array]] = []
        """Each view that has been lent, with the values that the tensor last had there."""

    def cover(self, stages: Sequence[Stage], buffer: Buffer) -> None:
        plain = all(type(stage) in (Mapping, Reshaping) for stage in stages)
        part = laid_over(buffer._host(), stages)
        if plain and MINOR * part.size <= buffer.size and len(self._parts) < MINOR:
            np.copyto(laid_over(self._data, stages), part)
            self._parts.append((stages, pool.copy(part)))
        else:
            np.copyto(self._data, buffer._host())
            self.is_whole = True

    def values(self, last: Op, over: bool) -> Op:
        if self.is_whole:
            return super().values(last, over)
        for place, (stages, seen) in enumerate(self._parts):
            if not same_bits(now := pool.copy(laid_over(self._data, stages)), seen):
                self._parts[place] = stages, now
                part = Stored(Buffer(self.platform, now, now.shape, now.dtype))
                last = written(last, stages, part)
        return last
