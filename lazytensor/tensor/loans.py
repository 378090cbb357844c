"""A tensor's memory, while code that we can't watch may write into it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ..engine.evaluation import admit
from ..engine.history import history, keeping, note_sources
from ..engine.ownership import is_private
from ..ops.leaves import Stored
from ..ops.node import MINOR, Op
from ..ops.origin import Origin, here
from ..runtime import pool
from ..runtime.buffer import Buffer, tracked
from ..runtime.interrupts import is_handling
from ..runtime.platform import Platform
from ..runtime.settings import settings
from ..runtime.types import Array
from .views import Stage

LOAN = "a write through a loan"
"""What history calls the step."""
_MOST_SOURCES = 64


class Loan:
    """Lent memory on the host. No node reads it: a use of the tensor takes the values it then has.

    The tensor's node keeps a copy, if anything else can read it or if that is cheap. Should the
    borrower write nothing, the tensor then still has its history.
    """

    is_whole = True
    """Whether the memory holds all the values, and not only those that it was told to `cover`."""
    _borrowed = False
    _is_taken = False
    """Whether the tensor's node has given up its memory, and has no values to compare with."""
    _origin: Origin | None = None
    _sources: tuple[int, ...] = ()
    _lease: Callable[[], Any] | None = None

    def __init__(self, platform: Platform, node: Op, buffer: Buffer, lent_bytes: int) -> None:
        """`buffer` has the values of `node`. `lent_bytes` counts all the loans of its storage."""
        self.platform = platform
        self._origin = here(LOAN)
        own = buffer.platform.memory == platform.memory and self._is_writable(buffer._data)
        own = own and not buffer._is_seen()
        self._borrowed = own and buffer._borrowed
        cheap = platform.memory == "host" and _is_cheap(node, lent_bytes)
        takes = own and not (cheap or keeping()) and is_private(node) and not is_handling()
        # Another thread may be reading the memory of a node that has escaped.
        keeps_copy = self._borrowed or (own and not node.state.escaped)
        self._data = buffer._data if takes or keeps_copy else self._copy(buffer)
        if takes:
            self._is_taken = True
            history.spare([node], 0)
            buffer._lose()
        elif keeps_copy:
            buffer._data, buffer._borrowed = self._copy(buffer), False

    @staticmethod
    def _is_writable(data: Any) -> bool:
        return bool(data.flags.writeable)

    def _copy(self, buffer: Buffer) -> Any:
        return pool.copy(buffer._host())

    def _is_unchanged(self, seen: Buffer) -> bool:
        return same_bits(self._data, seen._host())

    def cover(self, stages: Sequence[Stage], buffer: Buffer) -> None:
        """Make sure that the memory has a view's values. `buffer` has the tensor's."""

    def expect(self, steps: Sequence[int]) -> None:
        """Hear that NumPy is about to write here what it computes from some steps of history."""
        self._sources = (*self._sources, *steps)[-_MOST_SOURCES:]

    def lease(self) -> Any:
        """The memory. The loan lasts for as long as any array on the result does."""
        lease = self._lease and self._lease()
        if lease is None:
            lease = tracked(self._data, writable=True)
            self._lease = weakref.ref(lease)
        return lease.view(self._data.dtype)

    @property
    def is_over(self) -> bool:
        return self._lease is None or self._lease() is None

    @property
    def is_dear_to_read(self) -> bool:
        """Whether `values` has to go through every element."""
        is_handed_back = self._is_taken and self.is_over
        return self.platform.memory == "host" and self.is_whole and not is_handed_back

    def fleeting(self, like: Op) -> Op:
        """A node on the memory itself, which is good only until the borrower next runs."""
        buffer = Buffer(self.platform, self._data, like.shape, like.dtype)
        buffer._borrowed = True
        return Stored(buffer)

    def values(self, last: Op, over: bool) -> Op:
        """The node that the tensor last had, or a new one if the borrower may have written."""
        if (seen := last.buffer) and not seen._failure and self._is_unchanged(seen):
            return last
        buffer = Buffer(self.platform, self._data, last.shape, last.dtype)
        if over:
            buffer._borrowed = self._borrowed
        else:
            buffer._data, self._is_taken = self._copy(buffer), False
        node = Stored(buffer)
        node.pin, node.origin = last.pin, self._origin or node.origin
        if last.inputs or last.state.forgotten or self._sources:
            note_sources([node], [last], self._sources)
        admit(node)
        return node


def _is_cheap(node: Op, lent_bytes: int) -> bool:
    """Whether to copy a node. History would otherwise keep a small result anew after each loan."""
    limit = settings.history_limit
    is_small_result = (node.state.rent or node.state.forgotten) and MINOR**2 * node.nbytes <= limit
    return bool(is_small_result) or MINOR * lent_bytes < limit


def same_bits(first: Array, second: Array) -> bool:
    """Whether two row-major arrays of one dtype and shape hold the same bytes."""
    word = f"u{min(first.itemsize, 8)}"
    return bool((first.reshape(-1).view(word) == second.reshape(-1).view(word)).all())
