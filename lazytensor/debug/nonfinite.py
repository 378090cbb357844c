"""Follows a NaN or an infinity back to the op that made it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops import table
from ..ops.coordinates import Window
from ..ops.leaves import Constant, External, Stored
from ..ops.node import Op, graph_lock
from ..ops.origin import Unrecorded
from ..ops.pointwise import Cast, Pointwise, Unary
from ..ops.reduction import Scan
from ..regions.sets import tiles
from ..runtime.errors import OverwrittenError
from ..runtime.types import BOOL, kind
from ..tensor.handle import Handle
from .arguments import node_of
from .causes import Causes, causes, lanes
from .inspector import Element, Index, Inspector
from .wording import HISTORY_ADVICE, Line, counted, is_lost, is_part_of, subscript, word

# A result is scanned this many elements at a time, so that the search of a vast one can end early.
_SCANNED = 1 << 28
_GLANCE = 1 << 12


@dataclass(frozen=True, repr=False)
class NonFinite:
    """Where a NaN or an infinity was born. It prints as a sentence, with the source line."""

    op: str
    """The function whose operands were finite, or `input` or `constant`."""
    index: tuple[int, ...]
    """The element's coordinates in that function's result."""
    value: Any
    operands: tuple[Any, ...]
    """The values that it was computed from; of a reduction's terms, the decisive one."""
    filename: str
    lineno: int
    source: str
    result_index: tuple[int, ...]
    """The first element of the result that is not finite."""
    complete: bool
    """False if history ran out first. The other fields then give the earliest step still known."""
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


def find_nonfinite(tensor: Handle) -> NonFinite | None:
    """Where the first NaN or infinity of a tensor was born, or `None` if it has none.

    The tensor may be pending or evaluated, and stays as it is. Values that never reach it, such as
    those that a `where` discards, are ignored.
    """
    node = node_of(tensor, "find_nonfinite")
    if kind(node.dtype) not in "fc" or not node.size:
        return None
    with graph_lock:
        inspector = Inspector()
        glance = [next(tiles(node.shape, _GLANCE))] if node.size > _SCANNED else []
        for window in itertools.chain(glance, tiles(node.shape, _SCANNED)):
            if (at := _first(inspector, node, window)) is not None:
                return _Trail(inspector, Element(node, at)).report()
    return None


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
        self._elements = [start]
        self._complete = True
        self._causes = Causes([])
        self._turn: tuple[Element, str] | None = None
        """Where an infinity became the NaN."""
        while (source := self._carrier(self._elements[-1])) is not None:
            self._elements.append(source)

    def _carrier(self, element: Element) -> Element | None:
        """The cause of an element that is already not finite, if it has one."""
        value = self._inspector.value
        own = value(element)
        try:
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
        result, birth = self._elements[0], self._elements[-1]
        value, called = self._inspector.value(birth), self._as_called(birth)
        line = Line.of(birth.node.origin)
        name = word(called.node) + subscript(called.at)
        if isinstance(birth.node.origin, Unrecorded):
            story = f"It can be followed back to {name} = {value}, which a hot loop didn't record."
        elif not self._complete:
            story = f"It can be followed back to {name} = {value}, where history has been dropped."
        elif isinstance(birth.node, Constant):
            story = f"It comes from the constant {value}."
        elif isinstance(birth.node, Stored | External):
            story = f"It comes from the data: {name} is {value}."
        else:
            story = f"It was born in {name}: {self._formula(birth)} gave {value}."
        shown = self._inspector.value(result)
        subject = f"Element {subscript(result.at)}" if result.at else "The result"
        lines = [f"{subject} is {shown}. {story}", str(line)]
        if self._turn is not None:
            element, formula = self._turn
            turned = self._as_called(element)
            lines += [
                f"That became nan in {word(turned.node)}{subscript(turned.at)}: {formula}.",
                str(Line.of(element.node.origin)),
            ]
        if not self._complete:
            lines.append(f"To see further back, {HISTORY_ADVICE}.")
        elif self._is_disputed(birth):
            lines.append("NumPy gets a finite value there: lt.compare_platforms shows who differs.")
        operands = self._operands()
        return NonFinite(
            word(called.node),
            called.at,
            value,
            operands,
            *line,
            result.at,
            self._complete,
            "\n".join(lines),
        )

    def _is_disputed(self, element: Element) -> bool:
        """Whether a kernel made the value, and NumPy doesn't."""
        node, at = element
        if isinstance(node, Pointwise) and node.inputs:
            element = Element(node.rebuild(node.inputs), at)
        return bool(np.isfinite(self._inspector.value(element)))
