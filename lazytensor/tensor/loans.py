"""A tensor's memory, while code that we can't watch may write into it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from ..engine.costs import MINOR
from ..engine.evaluation import admit
from ..engine.history import keeping
from ..engine.ownership import is_private
from ..ops.leaves import Stored
from ..ops.node import Op
from ..runtime import pool
from ..runtime.buffer import Buffer, tracked
from ..runtime.platform import Platform
from ..runtime.settings import settings
from ..runtime.types import Array


class Loan:
    """Lent memory on the host. No node reads it: a use of the tensor takes the values it then has.

    The tensor's node keeps a copy, if anything else can read it or if that is cheap. Should the
    borrower write nothing, the tensor then still has its history.
    """

    def __init__(self, platform: Platform, node: Op, buffer: Buffer, lent_bytes: int) -> None:
        """`buffer` has the values of `node`. `lent_bytes` counts all the loans of its storage."""
        self.platform = platform
        self._lease: Callable[[], Any] = lambda: None
        self._seen: Buffer | None = buffer
        """The values that the tensor last had, unless the memory was taken from them."""
        own = buffer.platform.memory == platform.memory and self._is_writable(buffer._data)
        own = own and not buffer._is_seen()
        self._borrowed = own and buffer._borrowed
        if not own:
            self._data = self._copy(buffer)
            return
        self._data = buffer._data
        cheap = keeping() or MINOR * lent_bytes < settings.history_limit
        if (cheap and platform.memory == "host") or not is_private(node):
            buffer._data, buffer._borrowed = self._copy(buffer), False
        else:
            self._seen = None
            buffer._lose()

    @staticmethod
    def _is_writable(data: Any) -> bool:
        return bool(data.flags.writeable)

    def _copy(self, buffer: Buffer) -> Any:
        return pool.copy(buffer._host())

    def _is_unchanged(self, seen: Buffer) -> bool:
        return same_bits(self._data, seen._host())

    def lease(self) -> Any:
        """The memory. The loan lasts for as long as any array on the result does."""
        lease = self._lease()
        if lease is None:
            lease = tracked(self._data, writable=True)
            self._lease = weakref.ref(lease)
        return lease.view(self._data.dtype)

    @property
    def is_over(self) -> bool:
        return self._lease() is None

    @property
    def is_dear_to_read(self) -> bool:
        """Whether `values` has to go through every element."""
        return self.platform.memory == "host" and (self._seen is not None or not self.is_over)

    def fleeting(self, like: Op) -> Op:
        """A node on the memory itself, which is good only until the borrower next runs."""
        buffer = Buffer(self.platform, self._data, like.shape, like.dtype)
        buffer._borrowed = True
        return Stored(buffer)

    def values(self, last: Op, over: bool) -> Op:
        """The node that the tensor last had, or a new one if the borrower may have written."""
        if self._seen is not None and self._is_unchanged(self._seen):
            return last
        self._seen = Buffer(self.platform, self._data, last.shape, last.dtype)
        if over:
            self._seen._borrowed = self._borrowed
        else:
            self._seen._data = self._copy(self._seen)
        node = Stored(self._seen, forgotten=bool(last.inputs) or last.state.forgotten)
        node.pin = last.pin
        admit(node)
        return node


def same_bits(first: Array, second: Array) -> bool:
    """Whether two row-major arrays of one dtype and shape hold the same bytes."""
    word = f"u{min(first.itemsize, 8)}"
    return bool((first.reshape(-1).view(word) == second.reshape(-1).view(word)).all())
