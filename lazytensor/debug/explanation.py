"""The story of one element, as a tree of the user's own calls."""

from __future__ import annotations

import copy
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from html import escape
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ..ops import table
from ..ops.indexed import Scatter
from ..ops.leaves import Constant
from ..ops.library import MatMul
from ..ops.movement import AxisMap, AxisView
from ..ops.node import Op, coordinates_of, graph_lock
from ..ops.origin import Unrecorded
from ..ops.patchwork import Update
from ..ops.pointwise import Dual, Pointwise, Tabled, cast
from ..runtime.errors import OverwrittenError
from ..runtime.types import unrounded
from ..tensor.handle import Handle
from .arguments import check_count, node_of
from .causes import Causes, causes, lanes, magnitude
from .heatmap import INFINITY_COLOUR, NAN_COLOUR
from .inspector import Element, Inspector
from .markup import CARD, RULE, bold, faint, rgb, stacked, tag
from .wording import (
    HISTORY_ADVICE,
    Line,
    counted,
    is_lost,
    is_overwritten,
    is_part_of,
    subscript,
    word,
)

DEPTH = 6
TERMS = 3

# Places line up in a column, but no further right than this.
_WIDEST_STEP = 72
_MOST_GUIDES = 40


def explain(
    tensor: Handle, index: int | Sequence[int] = (), depth: int | None = DEPTH, terms: int = TERMS
) -> Explanation:
    """How one element came about, to `depth` steps (`None` for all), with `terms` of each sum."""
    node = node_of(tensor, "explain")
    return _explained(Element(node, coordinates_of(index, node.shape)), depth, terms)


def _explained(element: Element, depth: int | None, terms: int) -> Explanation:
    if depth is not None:
        check_count(depth, "explain: depth", 0)
    check_count(terms, "explain: terms", 1)
    with graph_lock:
        root = _Story(int(terms), depth).step(element)
        # What prints is settled now, since a later evaluation may drop history.
        root.rows()
    return root


class Explanation:
    """One step in the story of an element. It prints as a tree."""

    op: str
    """The function that was called, or `input`, `constant`, `index` or `write`."""
    index: tuple[int, ...]
    """The element's coordinates in that function's result."""
    value: Any
    """A NumPy scalar, or `None` if an in-place write has destroyed what it came from."""
    filename: str
    lineno: int
    source: str

    def __init__(self, story: _Story, element: Element) -> None:
        self._story = story
        self._element = element
        self._line = Line.of(element.node.origin)
        self._lost = is_lost(element.node)
        self.op = word(element.node)
        self.index = element.at
        self.value = story.inspector.value(element)
        self.filename, self.lineno, self.source = self._line

    @cached_property
    def _causes(self) -> Causes:
        with graph_lock:
            self._lost = is_lost(self._element.node)
            try:
                return self._story.causes(self._element)
            except OverwrittenError:
                self._lost = True
                return Causes([])

    @cached_property
    def inputs(self) -> tuple[Explanation, ...]:
        """The steps that this one used, at any depth. Of a sum's terms, only the decisive ones."""
        with graph_lock:
            return tuple(map(self._story.step, self._causes.elements))

    @property
    def count(self) -> int | None:
        """How many terms a reduction or a matrix product combined; `None` for other ops."""
        return self._causes.terms

    def expand(self, depth: int | None = DEPTH, terms: int = TERMS) -> Explanation:
        """This step's own story, to another depth or with more terms of each sum."""
        return _explained(self._element, depth, terms)

    def rows(self) -> list[Row]:
        """The tree as it prints, top to bottom. A shared step opens once, nearest the root."""
        parents: dict[Explanation, Explanation | None] = {self: None}
        uses: Counter[Explanation] = Counter()
        opened = set()
        queue = deque([(self, 0)])
        while queue:
            step, level = queue.popleft()
            if self._story.depth is None or level < self._story.depth:
                opened.add(step)
                uses.update(step.inputs)
                for source in step.inputs:
                    if source not in parents:
                        parents[source] = step
                        queue.append((source, level + 1))
        labels: dict[Explanation, int] = {}
        rows: list[Row] = []
        stack: list[tuple[Explanation, Explanation | None, int, bool]] = [(self, None, 0, True)]
        while stack:
            step, parent, level, last = stack.pop()
            note = "…" if step not in opened and step._element.node.inputs else step._note()
            inputs = step.inputs if step in opened else ()
            if inputs and uses[step] > 1:
                label = labels.setdefault(step, len(labels) + 1)
                if parents[step] is parent:
                    note = f"#{label} {note}".strip()
                else:
                    note, inputs = f"see #{label}", ()
            repeats = parent is not None and parent._line == step._line
            rows.append(
                Row(step, level, last, note, step._line.place, "" if repeats else step.source)
            )
            stack += [(s, step, level + 1, s is inputs[-1]) for s in reversed(inputs)]
        return rows

    def _note(self) -> str:
        if isinstance(self._element.node.origin, Unrecorded):
            return "(run at once in a hot loop, not recorded)"
        if self._lost:
            overwritten = self.value is None or is_overwritten(self._element.node)
            return "(overwritten in place)" if overwritten else "(history dropped)"
        return "" if self.count is None else f"({counted(self.count, 'term')})"

    def __repr__(self) -> str:
        rows = self.rows()
        heads = [
            f"{guides}{row.name} = {row.value}  {row.note}".rstrip()
            for row, guides in zip(rows, _guides(rows), strict=True)
        ]
        width = min(max(map(len, heads)), _WIDEST_STEP)
        lines = [
            f"{head:<{width}}  {row.place}  {row.source}".rstrip()
            for head, row in zip(heads, rows, strict=True)
        ]
        return "\n".join([*lines, *footnotes(rows)])

    def _repr_html_(self) -> str:
        return _explanation_tree(self.rows())


class Row(NamedTuple):
    """One line of a printed explanation."""

    step: Explanation
    level: int
    last: bool
    note: str
    place: str
    source: str

    @property
    def name(self) -> str:
        return self.step.op + subscript(self.step.index)

    @property
    def value(self) -> str:
        return "?" if self.step.value is None else str(self.step.value)


def footnotes(rows: list[Row]) -> list[str]:
    """What to do about the parts of a story that are missing."""
    lost = any(row.step._lost for row in rows)
    return [f"To see past what is no longer kept, {HISTORY_ADVICE}."] if lost else []


def _guides(rows: list[Row]) -> Iterator[str]:
    trail: list[str] = []
    for row in rows:
        del trail[max(row.level - 1, 0) :]
        yield "".join(trail[-_MOST_GUIDES:]) + ("└─ " if row.last else "├─ ") if row.level else ""
        trail.append("   " if row.last else "│  ")


class _Story:
    """The steps of one explanation, each made once."""

    def __init__(self, terms: int, depth: int | None) -> None:
        self.inspector = Inspector()
        self.depth = depth
        self._terms = terms
        # The steps hold the story, so a cycle would keep their arrays until the collector ran.
        self._steps: WeakValueDictionary[Element, Explanation] = WeakValueDictionary()

    def step(self, element: Element) -> Explanation:
        element = self._past_other_writes(element)
        step = self._steps.get(element)
        if step is None:
            step = self._steps[element] = Explanation(self, element)
        return step

    def _past_other_writes(self, element: Element) -> Element:
        """The element as it was before any writes that went elsewhere in its array."""
        while isinstance(element.node, Update | Scatter) and not is_lost(element.node):
            before = Element(element.node.inputs[0], element.at)
            try:
                touched = causes(self.inspector, element, 1).elements != [before]
            except OverwrittenError:
                break
            if touched or is_overwritten(before.node):
                break
            element = before
        return element

    def causes(self, top: Element) -> Causes:
        """The elements from outside one call that an element of its result comes from."""
        outside: list[Element] = []
        count = None
        seen: set[Element] = set()
        stack = [top]
        while stack:
            element = stack.pop()
            if element in seen:
                continue
            seen.add(element)
            if element is not top and not is_part_of(element.node, top.node):
                outside.append(element)
                continue
            most = self._terms if count is None else 1
            if isinstance(element.node, MatMul) and element.node.inner:
                found = self._products(element, most)
            else:
                found = causes(self.inspector, element, most)
            count = found.terms if count is None else count
            stack += reversed(found.elements)
        if not _is_plain([element.node for element in seen.difference(outside)]):
            # The count that `mean` divides by, or the step of a `linspace`, is not an operand.
            own = top.node.origin
            outside = [
                e for e in outside if type(e.node) is not Constant or e.node.origin is not own
            ]
        return Causes(outside if count is None else sorted(outside, key=self._is_finite), count)

    def _is_finite(self, element: Element) -> bool:
        value = self.inspector.value(element)
        return value is None or bool(np.isfinite(value))

    def _products(self, element: Element, most: int) -> Causes:
        """The largest terms of a matrix product, each as a step with its two factors."""
        node = element.node
        assert isinstance(node, MatMul)
        origin = copy.copy(node.origin)
        origin.name = "term"
        dtype = unrounded(node.dtype)
        factors = []
        for source, window in lanes(element):
            axes = AxisMap((node.inner,), tuple((s.start, int(len(s) > 1), 0) for s in window))
            view = AxisView(source, axes)
            factors.append(cast(view, dtype))
            view.origin = factors[-1].origin = origin
        products = Dual(table.MULTIPLY, dtype, *factors)
        products.origin = origin
        found = self.inspector.extremes(magnitude(products), (range(node.inner),), most, True)
        return Causes([Element(products, at) for at in found], node.inner)


def _is_plain(parts: list[Op]) -> bool:
    """Whether a call is one elementwise op, or a clip, so that its constants are the user's."""
    bounds = table.MAXIMUM, table.MINIMUM
    arithmetic = [node for node in parts if isinstance(node, Tabled) and node.row not in bounds]
    computing = [node for node in parts if not isinstance(node, AxisView | Update)]
    elementwise = bool(computing) and all(isinstance(node, Pointwise) for node in computing)
    return elementwise and len(arithmetic) < 2


# Steps this far from the root start folded.
_OPEN_LEVELS = 4


def _explanation_tree(rows: list[Row]) -> str:
    """An explanation whose steps fold."""
    parts = []
    for row, following in zip(rows, [*(row.level for row in rows[1:]), 0], strict=True):
        if following > row.level:
            parts += [
                "<details open>" if row.level < _OPEN_LEVELS else "<details>",
                tag("summary", "display:list-item;cursor:pointer", _step(row)),
                f'<div style="margin-left:3px;padding-left:14px;border-left:{RULE}">',
            ]
        else:
            parts.append(tag("div", "padding-left:1.06em", _step(row)))
            parts.append("</div></details>" * (row.level - following))
    return tag("div", f"{CARD}white-space:nowrap", *parts, stacked(map(faint, footnotes(rows))))


def _step(row: Row) -> str:
    value = escape(row.value)
    if row.step.value is not None and not np.isfinite(row.step.value):
        colour = rgb(NAN_COLOUR if np.isnan(row.step.value) else INFINITY_COLOUR)
        value = tag("b", f"padding:0 4px;border-radius:3px;color:#000;background:{colour}", value)
    place = tag("span", "margin-left:1.5em", faint(f"{row.place}  {row.source}"))
    return f"{bold(row.step.op)}{subscript(row.step.index)} = {value} {escape(row.note)}{place}"
