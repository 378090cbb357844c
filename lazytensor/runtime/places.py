"""Counts the passes through each place in the user's program, to find those that are hot.

A place is an instruction. Its key is its code's address plus its offset, which is unique for as
long as the code is kept here.
"""

from __future__ import annotations

from array import array
from types import CodeType

RECORDED_PASSES = 16
"""The passes through a place that are recorded in full before it is hot."""
_MOST_PLACES = 1 << 16
SLOTS = 1 << 16

hot = array("q", bytes(8 * SLOTS))
"""The keys of hot places, each at its remainder, and negated those of places that never are."""
uncounted = array("q", bytes(8 * SLOTS))
"""The runs of each hot place that its call has yet to hear of."""
_marked: set[int] = set()


class Place:
    __slots__ = ("code", "era", "instruction", "passes", "runs")

    def __init__(self, code: CodeType, instruction: int, passes: float, runs: array[int]) -> None:
        self.code = code
        self.instruction = instruction
        self.passes = passes
        self.era = 0
        """How often the journal had paused when it was first passed."""
        self.runs = runs
        """The counter of its call."""


class _Places(dict[int, Place]):
    grace = 0

    def count(self, key: int, place: Place) -> bool:
        """Count a pass, and say whether the place has had enough of them."""
        if len(self) >= _MOST_PLACES:
            cool()
            self.clear()
        self[key] = place
        place.passes += 1
        self.grace -= self.grace > 0
        return place.passes > RECORDED_PASSES and not self.grace


known = _Places()


def mark(key: int, is_hot: bool) -> None:
    _count(key % SLOTS)
    _marked.add(key % SLOTS)
    hot[key % SLOTS] = key if is_hot else -key


def _count(slot: int) -> None:
    runs, uncounted[slot] = uncounted[slot], 0
    if runs and (place := known.get(hot[slot])) is not None:
        place.runs[0] += runs


def count_runs() -> None:
    """Bring the counters of all calls up to date."""
    for slot in _marked.copy():
        _count(slot)


def cool(grace: int = 0) -> None:
    """Make every place ask again whether it may be hot, but not for this many passes."""
    for slot in _marked.copy():
        _count(slot)
        hot[slot] = 0
        _marked.discard(slot)
    known.grace = max(known.grace, grace)
