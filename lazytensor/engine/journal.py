"""The record of past steps: a row for each value, saying how it was made and from which others.

Steps are numbered in the order in which they were recorded, and 0 is none. They are cut into
epochs. An epoch reads older values only through `KEPT` steps, so it can be replayed by itself.
A graph that is run again takes one row, whatever its size: the steps that follow that row's are
read off a table when someone looks. The build compiles this module if it can.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from typing import Any

Word = int
Flag = bool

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
RERUN = 7
"""A table of the steps that come next. Its run is how often that graph had been run before."""

WIDTH = 4
"""A row's words: its run and kind, two operands, and `extra`."""
KIND_BITS = 3
OFFSET_BITS = 40
STEP_BYTES = 96
"""About what a step weighs, with its constant and the room to grow."""

_WIDTH, _KIND_BITS, _PAIR, _RERUN = WIDTH, KIND_BITS, PAIR, RERUN
_KINDS, _ROW_BITS = (1 << KIND_BITS) - 1, 32
_ZERO = array("q", [0])


class Epoch:
    """Consecutive steps, and the values that they start from."""

    def __init__(self, start: Word, rows: Word) -> None:
        self.start = start
        self.count = 0
        """Its rows."""
        self.tabled = 0
        """Its steps that have no row."""
        self.due = 0
        """The count at which hot work asks whether the epoch is over."""
        self.work = 0
        """The element-operations of its steps."""
        self.between = 0
        """The most of those that have come before a rerun, since the last."""
        self._rerun_at = 0
        self.attached = 0
        """The bytes of what they refer to, other than `kept`."""
        self.kept: dict[int, Any] = {}
        """The `how` of each `KEPT` step."""
        self.last_kept = 0
        self.given: dict[int, Any] = {}
        """The last copy of each of NumPy's arrays that it has used, by `id`."""
        self.hows: list[Any] = [None] * rows
        self.sites: list[Any] = [None] * rows
        self._table = _ZERO * (rows * _WIDTH)
        self._words: Any = memoryview(self._table)
        self._reruns: list[int] = []
        """For each, how far its step is from the start, followed by the bits of its row."""

    def _grow(self, rows: Word) -> None:
        before = self._table
        words = memoryview(table := before + _ZERO * (rows * _WIDTH))
        # A signal's handler may have grown it meanwhile, and written there.
        if self._table is before:
            self._table, self._words = table, words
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
        return self.start + row + self.tabled

    def join(self, kind: Word, how: Any, site: Any, run: Word, operands: list[Any]) -> Word:
        """The same, with any number of operands."""
        count = len(operands)
        first = operands[0] if count else 0
        for k in range(1, count - 1):
            first = self.add(_PAIR, None, None, 0, first, operands[k], 0)
        return self.add(kind, how, site, run, first, operands[count - 1] if count > 1 else 0, 0)

    def rerun(self, table: Any, time: Word, operands: list[Any], work: Word) -> Word:
        """Record all the steps of a table, and give the first one's number."""
        self.between = max(self.between, self.work - self._rerun_at)
        self._rerun_at = self.work = self.work + work
        # No call may come between the row and its count, since an interrupt may follow one.
        size = len(table.rows)
        step = self.join(_RERUN, table, None, time, operands)
        entry = (step - self.start) << _ROW_BITS | step - self.start - self.tabled
        self.tabled += size
        self._reruns.append(entry)
        return step + 1

    def _index(self, step: Word) -> Word:
        """A step's row, or if a table has it, how far back its rerun is, as a negative number."""
        at = step - self.start
        k = bisect_left(self._reruns, (at + 1) << _ROW_BITS) if self.tabled else 0
        if not k:
            return at
        entry = self._reruns[k - 1]
        row, after = entry ^ (entry >> _ROW_BITS << _ROW_BITS), at - (entry >> _ROW_BITS)
        size = len(self.hows[row].rows)
        return row if not after else row + after - size if after > size else -after

    def row(self, step: Word, is_whole: Flag = False) -> tuple[Any, ...]:
        """A step, then its kind, `how`, site, run, operands and `extra`.

        With `is_whole`, a rerun's result is a call that picks it from the value of the rerun.
        """
        row = self._index(step)
        if row < 0:
            _, _, table, _, time, given, _ = self.row(step + row)
            kind, how, site, run, stride, places, pick = table.rows[-row - 1]
            how, run = table.vary(-row - 1) if table.vary else (how, run + stride * time)
            if is_whole and pick is not None:
                return step, CALL, pick, site, run, [step + row], 0
            operands = []
            for place in places:
                operands.append(given[place] if place < 0 else step + row + 1 + place)
            return step, kind, how, site, run, operands, 0
        head, first = self._words[_WIDTH * row], self._words[_WIDTH * row + 1]
        second = self._words[_WIDTH * row + 2]
        operands = [second] if second else []
        while self.start <= first < step:
            pair = self._index(first)
            if pair < 0 or self._words[_WIDTH * pair] != _PAIR:
                break
            operands.append(self._words[_WIDTH * pair + 2])
            first = self._words[_WIDTH * pair + 1]
        if first:
            operands.append(first)
            operands.reverse()
        kind, extra = head & _KINDS, self._words[_WIDTH * row + 3]
        return step, kind, self.hows[row], self.sites[row], head >> _KIND_BITS, operands, extra

    def steps_at(self, site: Any) -> list[Any]:
        """The steps that a site has made, oldest first."""
        found, step = [], self.start
        places: dict[int, list[int]] = {}
        for row in range(self.count):
            if self.sites[row] is site:
                found.append(step)
            step += 1
            if self._words[_WIDTH * row] & _KINDS == _RERUN:
                rows = self.hows[row].rows
                if id(rows) not in places:
                    places[id(rows)] = [k for k in range(len(rows)) if rows[k][2] is site]
                found += [step + k for k in places[id(rows)]]
                step += len(rows)
        return found

    def ancestry(self, steps: Any) -> bytearray:
        """A mark for each of its steps that is among some, or that they come from."""
        marks = bytearray(self.count + self.tabled)
        for step in steps:
            marks[step - self.start] = 1
        at = len(marks)
        for row in range(at - self.tabled - 1, -1, -1):
            at -= 1
            if self._words[_WIDTH * row] & _KINDS == _RERUN:
                at -= len(self.hows[row].rows)
                self._mark_table(marks, at, self.hows[row].rows)
            elif marks[at]:
                for column in range(1, 3):
                    source = self._words[_WIDTH * row + column] - self.start
                    if 0 <= source < at:
                        marks[source] = 1
        return marks

    def _mark_table(self, marks: bytearray, at: Word, rows: list[Any]) -> None:
        given = self.row(self.start + at)[5]
        for k in range(len(rows) - 1, -1, -1):
            if marks[at + 1 + k]:
                for place in rows[k][5]:
                    marks[given[place] - self.start if place < 0 else at + 1 + place] = 1


class Head:
    """Where the journal is being written."""

    def __init__(self, epoch: Epoch) -> None:
        self.epoch = epoch
        self.credit = 0
        """The steps that hot work may yet record, from the start of the epoch."""
        self.is_paused = False
