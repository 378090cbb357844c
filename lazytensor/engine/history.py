"""Keeps evaluated nodes explainable for a while, by leaving their inputs in place."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..ops.node import LARGE_SIZE, MINOR, Op
from ..runtime import places
from ..runtime.settings import settings
from .costs import NODE_BYTES

# Evaluations of large arrays are weighed again and again, so only this many are remembered.
_MOST_HEAVY = 16

_keeping: ContextVar[bool] = ContextVar("keep_history", default=False)
keeping = _keeping.get


@contextmanager
def keep_history() -> Iterator[None]:
    """Keep everything evaluated in this block explainable, at the price of its memory.

    No write is made in place, and a result holds on to all that it was computed from.
    """
    token = _keeping.set(True)
    places.cool()
    try:
        yield
    finally:
        _keeping.reset(token)


class _Entry:
    """One evaluation. It holds nothing alive: its results do."""

    __slots__ = ("large", "large_bytes", "light_bytes", "results")

    def __init__(self, results: Iterable[Op], large: list[Op], light_bytes: int) -> None:
        self.results = [weakref.ref(node) for node in results]
        self.large = [weakref.ref(node) for node in large] if large else []
        self.large_bytes = sum([node.nbytes for node in large]) if large else 0
        self.light_bytes = light_bytes

    def is_alive(self) -> bool:
        for reference in self.results:  # noqa: SIM110  A generator takes three times as long.
            if reference() is not None:
                return True
        return False

    def drop(self) -> None:
        for reference in self.results:
            node = reference()
            if node is not None and node.buffer is not None:
                node.state.forget()
        self.results = self.large = []


def _is_pinned(node: Op) -> bool:
    """Whether a node has memory that no tensor needs."""
    return not (node.buffer is None or node.buffer._failure or node.state.is_claimed)


class _History:
    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque()
        self._heavy: deque[_Entry] = deque()
        self._light_bytes = self._pinned_bytes = 0
        self._unweighed = False

    def record(self, results: Iterable[Op], leaves: Iterable[Op], node_count: int) -> None:
        """Remember an evaluation, which read the buffers of `leaves`."""
        if keeping():
            return
        large, light_bytes = [], node_count * NODE_BYTES
        for leaf in leaves:
            if leaf.size >= LARGE_SIZE:
                large.append(leaf)
            else:
                light_bytes += leaf.size * leaf.dtype.itemsize
        entry = _Entry(results, large, light_bytes)
        if self._entries and not self._entries[-1].is_alive():
            self._light_bytes -= self._entries.pop().light_bytes
        self._entries.append(entry)
        self._light_bytes += light_bytes
        if large:
            self._heavy.append(entry)
            self._unweighed = True

    def trim(self) -> None:
        """Bring the evaluations so far within the budget, oldest first."""
        room = settings.history_limit
        if self._unweighed:
            # Light entries may be long dead, so they are sure of only a share of the room.
            share = room - min(self._light_bytes, room // MINOR)
            self._pinned_bytes = sum([entry.large_bytes for entry in self._heavy])
            if self._pinned_bytes > share or len(self._heavy) > 2 * _MOST_HEAVY:
                self._trim_heavy(share)
            self._unweighed = False
        while self._light_bytes + self._pinned_bytes > room and self._entries:
            entry = self._entries.popleft()
            self._light_bytes -= entry.light_bytes
            entry.drop()

    def _trim_heavy(self, room: int) -> None:
        """An array that a tensor still holds costs history nothing."""
        kept: deque[_Entry] = deque()
        counted: set[Op] = set()
        taken = 0
        for entry in filter(_Entry.is_alive, reversed(self._heavy)):
            pinned = {n for each in entry.large if (n := each()) and _is_pinned(n)} - counted
            weight = sum([node.nbytes for node in pinned])
            if taken + weight <= room and len(kept) < _MOST_HEAVY:
                taken += weight
                counted |= pinned
                kept.appendleft(entry)
            else:
                entry.drop()
        self._heavy, self._pinned_bytes = kept, taken


history = _History()
