"""Follows a NaN or an infinity back to the op that made it."""

from __future__ import annotations

import contextlib
import gc
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from traceback import FrameSummary
from typing import Any

import numpy as np

from ..engine.alarms import first_fault
from ..engine.checkpoints import count_nonfinite
from ..engine.history import step_of
from ..engine.retention import past
from ..ops import table
from ..ops.coordinates import Window
from ..ops.graph import pending
from ..ops.leaves import Constant, External, Stored
from ..ops.node import Op, graph_lock
from ..ops.origin import Origin
from ..ops.pointwise import Cast, Pointwise, Unary
from ..ops.reduction import Scan
from ..regions.sets import tiles
from ..runtime.errors import OverwrittenError
from ..runtime.faults import Fault
from ..runtime.types import BOOL, kind
from ..tensor.handle import Handle
from ..tensor.loans import LOAN
from .arguments import node_of
from .births import nearer_birth
from .causes import Causes, causes, lanes
from .inspector import Element, Index, Inspector
from .recollection import Recalled
from .wording import (
    HISTORY_ADVICE,
    Line,
    callers_of,
    counted,
    described,
    is_lost,
    is_overwritten,
    is_part_of,
    subscript,
    traced,
    word,
)

# A result is scanned this many elements at a time, so that the search of a vast one can end early.
_SCANNED = 1 << 28
_GLANCE = 1 << 12
_GIVEN = "whose own past is not known. It was given here:"


@dataclass(frozen=True, repr=False)
class NonFinite:
    """Where a NaN or an infinity was born. It prints as a sentence, with the source line."""

    op: str
    """The function whose operands were finite, or `input` or `constant`."""
    index: tuple[int, ...] | None
    """The element's coordinates in that function's result, unless only a flag tells of it."""
    value: Any
    operands: tuple[Any, ...]
    """The values that it was computed from; of a reduction's terms, the decisive one."""
    filename: str
    lineno: int
    source: str
    run: int
    """How many times that call had been made before."""
    callers: tuple[FrameSummary, ...]
    """The calls of the user's functions that led to the line, innermost first."""
    result_index: tuple[int, ...]
    """The first element of the result that is not finite."""
    complete: bool
    """False if history ran out first. The other fields then give the earliest step still known."""
    _step: int = field(compare=False)
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


def find_nonfinite(tensor: Handle) -> NonFinite | None:
    """Where the first NaN or infinity of a tensor was born, or `None` if it has none.

    The tensor may be pending or evaluated, and stays as it is. Values that never reach it, such as
    those that a `where` discards, are ignored. In a long past, the earliest birth is the answer.
    """
    node = node_of(tensor, "find_nonfinite")
    if kind(node.dtype) not in "fc" or not node.size:
        return None
    with graph_lock, _uncollected():
        inspector = Inspector()
        entered = inspector.past.entered(node)
        node = node if node.buffer else entered
        glance = [next(tiles(node.shape, _GLANCE))] if node.size > _SCANNED else []
        for window in itertools.chain(glance, tiles(node.shape, _SCANNED)):
            if (at := _first(inspector, node, window)) is not None:
                start = inspector.copied(Element(node, at), Element(entered, at))
                return _earliest_trail(inspector, start).report()
    return None


def _earliest_trail(inspector: Inspector, start: Element) -> _Trail:
    """An element that was born in a loop's last step may be only the latest of its call's."""
    trail = _Trail(inspector, start)
    birth = trail.birth.node.origin
    if trail.has_jumped or not birth.run or not _takes_nonfinite(start.node):
        return trail
    with contextlib.suppress(OverwrittenError):
        filed = Element(inspector.past.leaf(step_of(start.node)), start.at)
        longer = _Trail(inspector, inspector.copied(start, filed))
        first = longer.birth.node.origin
        if first.site.call is birth.site.call and first.run < birth.run:
            return longer
    return trail


def _takes_nonfinite(node: Op) -> bool:
    """Whether any stored values that a node is computed from may not be finite."""
    stored = (each for each in pending(node.inputs) if each.buffer is not None)
    return any(is_overwritten(each) or count_nonfinite(each.buffer) for each in stored)


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """A search makes many steps and no cycles, and a full collection can take longer than it."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


def _first(inspector: Inspector, node: Op, window: Window) -> Index | None:
    """The first element of a window that is not finite."""
    (at,) = inspector.extremes(Unary(table.ISFINITE, BOOL, node), window, 1, largest=False)
    # When all are alike, the search gives the first.
    alike = at == tuple(span.start for span in window)
    return None if alike and np.isfinite(inspector.read(node, at)) else at


class _Trail:
    """The elements that pass one NaN or infinity along, from the result back to its birth."""

    def __init__(self, inspector: Inspector, start: Element) -> None:
        self._inspector = inspector
        self._start = start
        self._elements: list[Element] = []
        self._complete = True
        self.has_jumped = False
        self._landing = 0
        """The last step of the journal that the trail has reached."""
        self._searched: set[object] = set()
        self._causes = Causes([])
        self._turn: tuple[Element, str] | None = None
        """Where an infinity became the NaN."""
        source: Element | None = start
        while source is not None:
            source = self._past_spreading(source)
            self._landing = source.node.state.step or self._landing
            self._elements.append(inspector.opened(source))
            source = self._carrier(self._elements[-1])

    @property
    def birth(self) -> Element:
        return self._elements[-1]

    def _past_spreading(self, element: Element) -> Element:
        """Where to go on from, on entering an epoch of the journal."""
        memory, state = self._inspector.past, element.node.state
        step = memory.made(state.step) if is_lost(element.node) else None
        if step is None or (epoch := past.epoch_of(step.number)) in self._searched:
            return element
        self._searched.add(epoch)
        with contextlib.suppress(OverwrittenError):
            if found := nearer_birth(memory, step.number, element.at):
                self.has_jumped = True
                self._searched.add(past.epoch_of(found.node.state.step))
                # Its value is the replay's: a sum made again by itself may round to a finite one.
                self._inspector.value(found)
                return found
        return element

    def _carrier(self, element: Element) -> Element | None:
        """The cause of an element that is already not finite, if it has one."""
        value = self._inspector.value
        own = value(element)
        try:
            if own is None:
                raise OverwrittenError
            self._causes = causes(self._inspector, element, 1)
        except OverwrittenError:
            self._causes, self._complete = Causes([]), False
            return None
        known = [source for source in self._causes.elements if value(source) is not None]
        tainted = [source for source in known if not np.isfinite(value(source))]
        nans = [source for source in tainted if np.isnan(value(source))]
        if np.isnan(own):
            if nans:
                return nans[0]
            if tainted and len(known) == len(self._causes.elements):
                self._turn = element, self._formula(element)
        if tainted:
            return next((s for s in tainted if value(s) == own), tainted[0])
        self._complete = len(known) == len(self._causes.elements) and not is_lost(element.node)
        if isinstance(element.node, Scan) and self._complete:
            first = _first(self._inspector, element.node, lanes(element)[0].window)
            return Element(element.node, first) if first and first != element.at else None
        return None

    def _operands(self) -> tuple[Any, ...]:
        return tuple(map(self._inspector.value, self._causes.elements))

    def _formula(self, element: Element) -> str:
        """What the element that was last looked at is computed by: `log(-1.0)`."""
        name, listed = element.node.name, ", ".join(map(str, self._operands()))
        if isinstance(element.node, Cast):
            return f"{element.node.dtype}({listed})"
        if self._causes.terms is None:
            return f"{name}({listed})"
        return f"{name} over {counted(self._causes.terms, 'term')}, led by {listed}"

    def _as_called(self, element: Element) -> Element:
        """The element of the user's own call, of which this one is an inner step."""
        place = self._elements.index(element)
        if isinstance(element.node, Constant):
            return self._elements[max(place - 1, 0)]._replace(node=element.node)
        called = element
        for later in reversed(self._elements[:place]):
            if later.node is called.node or not is_part_of(called.node, later.node):
                break
            called = later
        return called

    def report(self) -> NonFinite:
        result, birth = self._start, self.birth
        value, called = self._inspector.value(birth), self._as_called(birth)
        op, origin = word(called.node), birth.node.origin
        index: Index | None = called.at
        name, notes = _named(called), self._later()
        it = "The first in its past" if self.has_jumped else "It"
        if self._complete:
            story = f"{it} {self._story(birth, name)}"
        elif (fault := first_fault(result.node)) and fault[:2] != (origin.site, origin.run):
            op, index, value = fault.op, None, None
            origin, notes = Origin.at(op, fault.site, fault.run), _doubts(fault)
            story = f"History ends before its birth. The first flag raised was: {fault.message}."
        else:
            story = (
                f"It can be followed back to {name} = {value!s}, where history has been dropped."
            )
        if not self._complete:
            notes.append(f"To see further back, {HISTORY_ADVICE}.")
        elif self._is_disputed(birth):
            notes.append("NumPy gets a finite value there: lt.compare_platforms shows who differs.")
        subject = f"Element {subscript(result.at)}" if result.at else "The result"
        lines = [f"{subject} is {self._inspector.value(result)!s}. {story}", traced(origin), *notes]
        return NonFinite(
            op,
            index,
            value,
            () if index is None else self._operands(),
            *Line.of(origin),
            origin.run,
            callers_of(origin),
            result.at,
            self._complete,
            self._landing,
            "\n".join(lines),
        )

    def _story(self, birth: Element, name: str) -> str:
        value = str(self._inspector.value(birth))
        if birth.node.origin.name == LOAN:
            return "is first seen after the array was lent, to code that can't be followed, here:"
        if isinstance(birth.node, Recalled) and birth.node.sources:
            return f"was born in {name}, which ran in NumPy and gave {value} for finite inputs."
        if isinstance(birth.node, Constant):
            return f"comes from the number {value}, {_GIVEN}"
        if isinstance(birth.node, Stored | External):
            return f"comes from {name} = {value}, {_GIVEN}"
        return f"was born in {name}: {self._formula(birth)} gave {value}."

    def _later(self) -> list[str]:
        """What became of it on the way."""
        opaque = [e.node for e in self._elements[:-1] if getattr(e.node, "sources", None)]
        notes = [
            f"It probably passed through {word(node)} at {Line.of(node.origin).place}, which ran "
            "in NumPy: the elements that such a call uses are not known."
            for node in opaque[-1:]
        ]
        if self._turn is not None:
            element, formula = self._turn
            became = f"That became nan in {_named(self._as_called(element))}: {formula}."
            notes = [became, traced(element.node.origin), *notes]
        return notes

    def _is_disputed(self, element: Element) -> bool:
        """Whether a kernel made the value, and NumPy doesn't."""
        node, at = element
        if isinstance(node, Pointwise) and node.inputs:
            element = Element(node.rebuild(node.inputs), at)
        return bool(np.isfinite(self._inspector.value(element)))


def _doubts(fault: Fault) -> list[str]:
    """What else the one kernel that raised a flag was doing."""
    lines = {Line.of(Origin.at(None, site, 0)) for site, _ in fault.rivals}
    lines.discard(Line.of(Origin.at(None, fault.site, 0)))
    last = max([run for site, run in fault.rivals if site is fault.site], default=0)
    notes = [f"It may also have come from {line.place}  {line.source}" for line in sorted(lines)]
    return notes + [f"It may have been any run up to {last:,}."] * (last > fault.run)


def _named(element: Element) -> str:
    return described(element.node) + subscript(element.at)
