"""The storage that a tensor shares with its views."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

from ..engine import strictness
from ..engine.evaluation import enqueue, shorten
from ..engine.policy import MOST_DEPTH, MOST_WRITTEN_DEPTH
from ..ops.node import Op, graph_lock, next_serial
from ..ops.state import Claim
from ..runtime.interrupts import uninterrupted
from ..runtime.platform import Platform
from ..statements.tape import settle
from . import above
from .fields import READ, STALE, WRITE, Memory
from .keeping import hand_over
from .loans import Loan
from .tracing import mappings, note, under_way
from .views import Stage


class Cell:
    """Holds the node that is an array's current value. A write replaces the node."""

    bare: Any = None
    """A `Late` one has this until its node is first used."""
    version = 0
    born = 0
    """A serial number, if a transform was under way when the array was made."""
    base: Callable[[], Any] | None = None
    """A weak reference to the tensor that shows all of it, once a view has been taken."""
    loan: Loan | None = None
    rent = 0
    """The element-operations that hot work has lost since it last had the memory."""
    _memory: Callable[[], Memory | None] | None = None
    written: int | None = None
    """That memory's step, from when hot work may write it until the node is next asked for."""
    _lent = 0
    cuts = 0
    """How many loans a write has ended while their borrower had them."""
    passage: Callable[[], Any] | None = None
    """A weak reference to the passage of which it is an input, and which any other use ends."""
    writer: Any = None
    """That passage itself, if it has yet to write here."""
    value: Any = None
    """What the cell is to it."""

    def __init__(self, node: Op, new: bool = True) -> None:
        """It is not `new` if hot work made its array some time ago."""
        if new and strictness.is_strict():
            strictness.check(node)
        self._claim = node.state.claim()
        self.node = node
        """Good for a shape, a dtype or a pin. For values there is `current`."""
        self.thread: int | None = get_ident()
        """The one thread that may take `node` as it is, without calling `current`."""
        if new and under_way:
            self.born = next_serial()
            note(self, new=True)
        if node.state.depth > MOST_DEPTH:
            shorten(node)

    def current(self) -> Op:
        """The node, with all that has been written through a loan."""
        node = self.node
        if self.thread == get_ident():
            return node
        with graph_lock:
            if self.passage is not None:
                above.passages.settle(self)
            if self.loan is None:
                # The last thread may still be building on it, with nothing to show for that yet.
                self.node.state.escaped |= self.thread is not None
                if (memory := self.exposed()) is not None:
                    memory.access = READ
                    settle()
                if (step := self.written) is not None:
                    self.written = None
                    hand_over(step, self.node)
                self.thread = get_ident()
            else:
                self._collect()
            return self.node

    def _collect(self) -> None:
        """Take in what a borrower has written, and the memory too if the loan is over."""
        with uninterrupted():
            if (loan := self.loan) is not None:
                over = loan.is_over
                self._hold(loan.values(self.node, over))
                if over:
                    self.loan, self.thread = None, get_ident()
                # While it is lent, nothing shows which threads are building on the node.
                self.node.state.escaped |= not over and loan.is_whole

    def update(self, change: Callable[[Op], Op]) -> None:
        """Replace the node by a function of it, as one step. This ends any loan."""
        if self.node.state.depth > MOST_WRITTEN_DEPTH:
            shorten(self.node, rewritten=self.version > 2)
        with graph_lock:
            while True:
                before = self.current()
                after = change(before)
                # The lock keeps out other threads, but not a signal's handler.
                if self.node is before:
                    break
            self.cuts += self.loan is not None
            self.rebind(after)
            self.loan, self.thread = None, get_ident()

    def rebind(self, node: Op) -> None:
        """Hold another node of the same shape and dtype."""
        if under_way:
            for check in mappings.get():
                check(self.born, node)
            note(self, written=True)
        self._hold(node)

    def _hold(self, node: Op) -> None:
        if node is not (before := self.node):
            claim = node.state.claim()
            self._withdraw(before)
            self._claim, self.node, self.version = claim, node, self.version + 1
            before.state.replaced = True

    def exposed(self) -> Memory | None:
        """The memory that hot work has of the present node, if it has any."""
        return self._memory and self._memory()

    def expose(self, memory: Memory) -> None:
        """Give hot work the node's memory. It may write there until the node is next asked for."""
        self._memory = weakref.ref(memory)
        if memory.access == WRITE:
            self.thread, self.written = None, memory.step

    def _withdraw(self, node: Op) -> None:
        # A signal's handler may expose the node again at any call, so none follows the last test.
        while (reference := self._memory) is not None:
            if (memory := reference()) is not None:
                memory.access = STALE
                settle()
                # Another thread may be in the middle of reading it.
                node.state.escaped |= memory.thread != get_ident()
            if self._memory is reference:
                self._memory = self.written = None

    def surrender(self, passage: Any) -> None:
        """Wait for a write that a passage has noted."""
        if self.bare is None:
            self._withdraw(self.node)
        # A signal's handler may have ended it, and can't run between these lines.
        if self.passage is passage.passage:
            self.writer, self.version = passage, self.version + 1

    @staticmethod
    def holding(node: Op, claim: Claim) -> Cell:
        """A cell that stands in for the one that has this claim, and so doesn't share its node."""
        cell = Cell.__new__(Cell)
        cell.node, cell._claim, cell.thread = node, claim, get_ident()
        return cell

    def succeed(self, stand_in: Cell) -> None:
        """Take over what has been written into a stand-in."""
        self.node.state.replaced = True
        self.node, self._claim = stand_in.node, stand_in._claim
        self.version += stand_in.version

    def saved(self) -> Callable[[], None]:
        """What puts back the present node, after a trace has written into the cell."""
        kept = self.node, self._claim, self.version, self.loan, self.thread

        def restore() -> None:
            self.node, self._claim, self.version, self.loan, self.thread = kept

        return restore

    def lend(
        self, platform: Platform, kind: type[Loan] = Loan, stages: Sequence[Stage] = ()
    ) -> Any:
        """All the storage, as a platform's data that may be written into through a view."""
        settle()
        while True:
            with graph_lock:
                loan = self.loan
                if loan and loan.is_whole and loan.platform.memory == platform.memory:
                    return loan.lease()
            node = self.current()
            (buffer,) = enqueue([node], "auto" if node.buffer else None)
            if platform.memory == "host":
                buffer._submit()
            with graph_lock, uninterrupted():
                if self.current() is node:
                    # Another thread may have begun a loan meanwhile.
                    if self.loan is None or self.loan.platform.memory != platform.memory:
                        self._withdraw(node)
                        # Hot work on another tensor may have the node's memory.
                        buffer = buffer if node.state.has_one_holder else buffer._kept()
                        self.thread = None
                        self._lent += node.nbytes
                        self.loan = kind(platform, node, buffer.wait(), self._lent)
                    if not self.loan.is_whole:
                        self.loan.cover(stages, buffer)
                    return self.loan.lease()


def written(storage: Op, stages: Sequence[Stage], value: Op) -> Op:
    """The storage after a value is written through a view, to whose shape it broadcasts."""
    if stages and 0 in stages[-1].shape:
        return storage
    sources = [storage]
    for stage in stages[:-1]:
        sources.append(stage.node(sources[-1]))
    for stage in reversed(stages):
        value = stage.write(sources.pop(), value)
    return value
