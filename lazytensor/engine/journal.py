"""The record of past steps: a row for each value, saying how it was made and from which others.

Steps are numbered in the order in which they were recorded, and 0 is none. They are cut into
epochs. An epoch reads older values only through `KEPT` steps, so it can be replayed by itself.
The build compiles this module if it can.
"""

from __future__ import annotations

from array import array
from typing import Any

Word = int

# The kinds of step, with what each has as `how`:
KEPT = 0
"""A `Kept`: a value from before the epoch, or from outside the journal."""
CONSTANT = 1
"""A number, or one of NumPy's arrays as it was."""
NODE = 2
"""A node like the one that was evaluated, without inputs."""
CALL = 3
"""The function that hot work called."""
VIEW = 4
"""The shape and strides of a view of the operand. `extra` has its first extent and its offset."""
WRITE = 5
"""The same, for the view of the first operand into which the second is written."""
PAIR = 6
"""Nothing. It stands for both of its operands, so that a step can have more than two."""

WIDTH = 4
"""A row's words: its run and kind, two operands, and `extra`."""
KIND_BITS = 3
OFFSET_BITS = 40
STEP_BYTES = 96
"""About what a step weighs, with its constant and the room to grow."""

_WIDTH, _KIND_BITS, _PAIR = WIDTH, KIND_BITS, PAIR
_ZERO = array("q", [0])


class Epoch:
    """Consecutive steps, and the values that they start from."""

    def __init__(self, start: Word, rows: Word) -> None:
        self.start = start
        self.count = 0
        self.due = 0
        """The count at which hot work asks whether the epoch is over."""
        self.work = 0
        """The element-operations of its steps."""
        self.attached = 0
        """The bytes of what they refer to, other than `kept`."""
        self.kept: dict[int, Any] = {}
        """The `how` of each `KEPT` step."""
        self.given: dict[int, Any] = {}
        """The last copy of each of NumPy's arrays that it has used, by `id`."""
        self.hows: list[Any] = [None] * rows
        self.sites: list[Any] = [None] * rows
        self._table = _ZERO * (rows * _WIDTH)
        self._words: Any = memoryview(self._table)

    def _grow(self, rows: Word) -> None:
        self._table = self._table + _ZERO * (rows * _WIDTH)
        self._words = memoryview(self._table)
        self.sites += [None] * rows
        self.hows += [None] * rows

    def add(
        self, kind: Word, how: Any, site: Any, run: Word, first: Word, second: Word, extra: Word
    ) -> Word:
        """Record a step, and give its number. It counts only once it is whole."""
        row = self.count
        # Another thread may have grown one of them.
        while row >= len(self.hows) or _WIDTH * row >= len(self._words):
            self._grow(row + 8)
            row = self.count
        self._words[_WIDTH * row] = run << _KIND_BITS | kind
        self._words[_WIDTH * row + 1] = first
        self._words[_WIDTH * row + 2] = second
        self._words[_WIDTH * row + 3] = extra
        # Compiled, it is unsigned, which spares the lists a check.
        at = row
        self.hows[at] = how
        self.sites[at] = site
        self.count = row + 1
        return self.start + row

    def join(self, kind: Word, how: Any, site: Any, run: Word, operands: list[Any]) -> Word:
        """The same, with any number of operands."""
        count = len(operands)
        first = operands[0] if count else 0
        for k in range(1, count - 1):
            first = self.add(_PAIR, None, None, 0, first, operands[k], 0)
        return self.add(kind, how, site, run, first, operands[count - 1] if count > 1 else 0, 0)

    def stamp(self, rows: list[Any], steps: list[Any], times: Word) -> None:
        """Record again some steps whose operands are places in `steps`, to which each is added."""
        for kind, how, site, run, stride, places in rows:
            operands = [steps[place] for place in places]
            steps.append(self.join(kind, how, site, run + stride * times, operands))

    def row(self, step: Word) -> tuple[Any, ...]:
        """A step, then its kind, `how`, site, run, operands and `extra`."""
        row = step - self.start
        head, first = self._words[_WIDTH * row], self._words[_WIDTH * row + 1]
        second = self._words[_WIDTH * row + 2]
        operands = [second] if second else []
        while self.start <= first < step and self._words[_WIDTH * (first - self.start)] == _PAIR:
            operands.append(self._words[_WIDTH * (first - self.start) + 2])
            first = self._words[_WIDTH * (first - self.start) + 1]
        if first:
            operands.append(first)
            operands.reverse()
        kind, extra = head & ((1 << _KIND_BITS) - 1), self._words[_WIDTH * row + 3]
        return step, kind, self.hows[row], self.sites[row], head >> _KIND_BITS, operands, extra

    def ancestry(self, steps: Any) -> bytearray:
        """A mark for each row that is among some of its steps, or that they come from."""
        marks = bytearray(self.count)
        last = 0
        for step in steps:
            row = step - self.start
            marks[row] = 1
            last = max(last, row)
        for row in range(last, -1, -1):
            if marks[row]:
                for column in range(1, 3):
                    source = self._words[_WIDTH * row + column] - self.start
                    if 0 <= source < row:
                        marks[source] = 1
        return marks


class Head:
    """Where the journal is being written."""

    def __init__(self, epoch: Epoch) -> None:
        self.epoch = epoch
        self.credit = 0
        """The steps that hot work may yet record, from the start of the epoch."""
        self.is_paused = False
