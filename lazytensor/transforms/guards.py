"""Checks that what a traced function read from outside is still as it was.

The build compiles this module if it can.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..runtime.types import Array
from .signature import identity

# Cython would take this builtin exactly, and guards.pxd gives a C type in its place.
Flag = bool

ABSENT = object()
# Comparing this many bytes of an array takes as long as looking at one place.
BYTES_A_CHECK = 512


class Place(NamedTuple):
    """A variable, an attribute or an item, with the value that it had."""

    owner: Any
    key: Any
    read: Callable[[], Any]
    value: Any

    def has_changed(self) -> bool:
        return (now := self.read()) is not self.value and identity(now) != identity(self.value)


class Guards:
    """Places, which have to hold the same objects, and measures, which have to stay equal."""

    def __init__(self) -> None:
        self.places: dict[tuple[int, Hashable], Place] = {}
        self.arrays: list[Array] = []
        self.cost = 0
        """About how many places could be looked at in the time that `hold` takes."""
        self._readers: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._measures: list[Callable[[], Any]] = []
        self._readings: list[Any] = []

    def place(self, owner: Any, key: Hashable, read: Callable[..., Any], *arguments: Any) -> Any:
        """Guard what `read(*arguments)` gives, and return it."""
        if (id(owner), key) in self.places:
            return None
        reader = partial(read, *arguments)
        self.places[id(owner), key] = Place(owner, key, reader, value := reader())
        self._readers.append(reader)
        self._values.append(value)
        self.cost += 1
        return value

    def measure(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._measures.append(partial(function, *arguments))
        self._readings.append(function(*arguments))
        self.cost += 1

    def array(self, array: Array) -> None:
        self.arrays.append(array)
        self.measure(_matches, np.ndarray.view(array, np.ndarray), bytearray(_bytes(array)))
        self.measure(operator.attrgetter("shape", "dtype"), array)
        self.cost += array.nbytes // BYTES_A_CHECK

    def hold(self) -> Flag:
        # Lengths come first: they make sure that every item is still there to be read.
        for k in range(len(self._measures)):
            if self._measures[k]() != self._readings[k]:
                return False
        for k in range(len(self._readers)):
            if self._readers[k]() is not self._values[k]:
                return not any(map(Place.has_changed, self.places.values()))
        return True

    def release(self, objects: Collection[int]) -> None:
        """Stop guarding the places that hold these objects, or belong to them, by `id`."""
        kept = {
            name: place
            for name, place in self.places.items()
            if id(place.value) not in objects and id(place.owner) not in objects
        }
        self.places = kept
        self._readers = [place.read for place in kept.values()]
        self._values = [place.value for place in kept.values()]


def _bytes(array: Array) -> bytes:
    return np.ndarray.tobytes(array, "A")


def _matches(array: Array, snapshot: bytearray) -> bool:
    # A bytearray compares itself with any contiguous memory by one `memcmp`.
    laid_out = array if array.flags.c_contiguous else array.T if array.flags.fnc else _bytes(array)
    return snapshot.__eq__(laid_out) is True
