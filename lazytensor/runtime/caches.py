"""A bounded cache that threads can share."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from .interrupts import Lock
from .system import at_fork

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# Reentrant, since a signal's handler or a finaliser may use a cache that its thread is inside.
_lock = Lock()
# A fork can't wait for it: it waits for the graph's lock, whose holder may need this one.
at_fork(after_in_child=lambda: _lock._at_fork_reinit())  # type: ignore[attr-defined]


class Cache(Generic[K, V]):
    """Forgets the entries that have gone unused for longest, once their weights pass a capacity."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: K) -> V | None:
        with _lock:
            try:
                self._entries.move_to_end(key)
                return self._entries[key][0]
            except KeyError:
                return None

    def put(self, key: K, value: V, weight: int = 1) -> V:
        """Keep a value, even if it is heavier than the whole capacity, and return it."""
        with _lock:
            self._weight += weight - self._entries.pop(key, (value, 0))[1]
            while self._weight > self._capacity and self._entries:
                self._weight -= self._entries.popitem(last=False)[1][1]
            self._entries[key] = value, weight
        return value
