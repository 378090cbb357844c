"""The story of one element, as a tree of the user's own calls."""

from __future__ import annotations

import copy
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from html import escape
from types import EllipsisType
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ..ops import table
from ..ops.indexed import Scatter
from ..ops.leaves import Constant
from ..ops.library import MatMul
from ..ops.movement import AxisMap, AxisView
from ..ops.node import Op, coordinates_of, graph_lock
from ..ops.origin import Origin
from ..ops.patchwork import Update
from ..ops.pointwise import Dual, Pointwise, Tabled, cast
from ..runtime.errors import OverwrittenError
from ..runtime.types import unrounded
from ..tensor.handle import Handle
from ..tensor.promotion import WeakFloat
from . import variables
from .arguments import as_count, node_of
from .causes import Causes, causes, lanes, magnitude
from .dominance import dominant, is_leap
from .heatmap import INFINITY_COLOUR, NAN_COLOUR
from .inspector import Element, Index, Inspector
from .markup import CARD, RULE, bold, faint, rgb, stacked, tag
from .pictures import plot
from .wording import (
    HISTORY_ADVICE,
    Line,
    counted,
    described,
    is_lost,
    is_overwritten,
    is_part_of,
    is_repeated,
    is_view,
    subscript,
    word,
)

DEPTH = 6
PATH_DEPTH = 2000
TERMS = 3

# Places line up in a column, but no further right than this.
_WIDEST_STEP = 72
_MOST_GUIDES = 40
# A path shows no more than this many steps of one line for changing the order of magnitude.
_MOST_LEAPS = 12


def explain(
    tensor: Handle,
    index: int | Sequence[int] = (),
    depth: int | EllipsisType | None = ...,
    terms: int = TERMS,
    follow: Literal["all", "dominant"] = "all",
) -> Explanation:
    """How one element came about, to `depth` steps (`None` for all), with `terms` of each sum.

    `follow="dominant"` takes only the operand that does most to make each value so large.
    """
    node = node_of(tensor, "explain")
    return _explained(Element(node, coordinates_of(index, node.shape)), depth, terms, follow)


def _explained(
    element: Element, depth: int | EllipsisType | None, terms: int, follow: str
) -> Explanation:
    if follow not in ("all", "dominant"):
        raise ValueError(f"explain: follow must be 'all' or 'dominant', not {follow!r}")
    depth = (DEPTH if follow == "all" else PATH_DEPTH) if depth is ... else depth
    if depth is not None:
        depth = as_count(depth, "explain: depth", 0)
    terms = as_count(terms, "explain: terms", 1)
    with graph_lock:
        story = _Story(terms, depth, follow == "dominant")
        entered = element._replace(node=story.inspector.past.entered(element.node))
        if element.node.buffer is not None and story.inspector.value(element) is not None:
            story.inspector.copied(element, entered)
        root = story.step(entered, is_root=True)
        root._asked = story.inspector.behind_views(element)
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
    variable: str | None
    """The name of the user's array that the result went into, if the code shows one."""
    run: int
    """How many times the call had been made before."""
    filename: str
    lineno: int
    source: str

    def __init__(self, story: _Story, element: Element) -> None:
        self._story = story
        self._element = self._asked = element
        self._line = Line.of(element.node.origin)
        self._lost = is_lost(element.node)
        self.op = word(element.node)
        self.variable = _variable(element.node)
        self.run = element.node.origin.run
        self._is_large = True
        """What a dominant path asks of it: why it is so large, or else why so small."""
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
    def _operands(self) -> tuple[Explanation, ...]:
        with graph_lock:
            return tuple(map(self._story.step, self._causes.elements))

    @cached_property
    def inputs(self) -> tuple[Explanation, ...]:
        """The steps that this one used, at any depth. Of a sum's terms, only the decisive ones."""
        operands = self._operands
        if not self._story.is_path:
            return operands
        values, constants = [s.value for s in operands], [s.op == "constant" for s in operands]
        if not (found := dominant(self.op, self.value, values, constants, self._is_large)):
            return ()
        chosen = operands[found[0]]
        chosen._is_large = found[1]
        return (chosen,)

    @property
    def count(self) -> int | None:
        """How many terms a reduction or a matrix product combined; `None` for other ops."""
        return self._causes.terms

    def expand(self, depth: int | None = DEPTH, terms: int = TERMS) -> Explanation:
        """This step's own story, to another depth or with more terms of each sum."""
        return _explained(self._element, depth, terms, "all")

    def _path(self) -> list[Row]:
        """The steps of a dominant path, without those that repeat a line and change little."""
        steps = [self]
        while (self._story.depth is None or len(steps) <= self._story.depth) and steps[-1].inputs:
            steps += steps[-1].inputs
        leaps = {k for k, s in enumerate(steps[:-1]) if is_leap(s.value, steps[k + 1].value)}
        rows: list[Row] = []
        seen: Counter[Line] = Counter()
        shown, first = -1, self.index
        for k, step in enumerate(steps):
            is_new = not seen[step._line] or (k == shown + 1 and step.run == steps[shown].run)
            is_leaping = (k in leaps or k - 1 in leaps) and seen[step._line] < _MOST_LEAPS
            first = step._shown_at(steps[k - 1], first) if k else first
            if is_new or is_leaping or k >= len(steps) - 2:
                seen[step._line] += 1
                cut = "…" if step is steps[-1] and step.inputs else step._note()
                skipped = counted(k - shown - 1, "step") if k > shown + 1 else ""
                repeats = k == shown + 1 > 0 and steps[shown]._line == step._line
                source = "" if repeats else step.source
                rows.append(Row(step, 0, True, cut, step._line.place, source, first, skipped))
                shown = k
        return rows

    def _shown_at(self, parent: Explanation, shown: Index) -> Index:
        """A temporary goes by the coordinates of the array that its statement writes."""
        is_aligned = parent.op == "write" or parent.index == self.index
        is_inside = parent._line == self._line and len(shown) == len(self.index)
        is_temporary = not self.variable and bool(self._element.node.inputs)
        is_written = isinstance(parent._element.node, Update)
        return shown if is_temporary and is_inside and (is_aligned or is_written) else self.index

    def rows(self) -> list[Row]:
        """The tree as it prints, top to bottom. A shared step opens once, nearest the root."""
        if self._story.is_path:
            return self._path()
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
        stack: list[tuple[Explanation, Explanation | None, int, bool, Index]]
        stack = [(self, None, 0, True, self.index)]
        while stack:
            step, parent, level, last, at = stack.pop()
            note = "…" if step not in opened and step._element.node.inputs else step._note()
            inputs = step.inputs if step in opened else ()
            if inputs and uses[step] > 1:
                label = labels.setdefault(step, len(labels) + 1)
                if parents[step] is parent:
                    note = f"#{label} {note}".strip()
                else:
                    note, inputs = f"see #{label}", ()
            repeats = parent is not None and parent._line == step._line
            text = "" if repeats else step.source
            rows.append(Row(step, level, last, note, step._line.place, text, at))
            stack += [
                (s, step, level + 1, s is inputs[-1], s._shown_at(step, at)) for s in inputs[::-1]
            ]
        return rows

    def _note(self) -> str:
        node = self._element.node
        facts = [described(node)] * bool(self.variable)
        if self._story.is_path and len(self._operands) > 1 and self.count is None:
            facts = [f"{described(node)} of {', '.join(str(s.value) for s in self._operands)}"]
        if self._lost or self.value is None:
            overwritten = self.value is None or is_overwritten(node)
            facts.append("overwritten in place" if overwritten else "history dropped")
        elif getattr(node, "sources", None):
            facts.append("ran in NumPy, on elements that are not known")
        elif self.count is not None:
            facts.append(counted(self.count, "term"))
        if is_repeated(node.origin) and (self.variable or self._story.is_path):
            facts.append(f"run {self.run:,}")
        return f"({', '.join(facts)})" if facts else ""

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
        lines = [
            f"  ⋮ {row.skipped}\n{line}" if row.skipped else line
            for line, row in zip(lines, rows, strict=True)
        ]
        return "\n".join([*lines, *footnotes(rows)])

    def _repr_html_(self) -> str:
        return _explanation_tree(self.rows(), plot(self._asked))


class Row(NamedTuple):
    """One line of a printed explanation."""

    step: Explanation
    level: int
    last: bool
    note: str
    place: str
    source: str
    at: Index
    skipped: str = ""
    """The steps of a path that are left out above it."""

    @property
    def name(self) -> str:
        return (self.step.variable or described(self.step._element.node)) + subscript(self.at)

    @property
    def value(self) -> str:
        return "?" if self.step.value is None else str(self.step.value)


def _variable(node: Op) -> str | None:
    origin = node.origin
    if origin.name == "term":
        return None
    if isinstance(node, Update | Scatter) and (name := variables.written(origin)):
        return name
    if not (node.inputs or is_lost(node) or getattr(node, "sources", None)):
        # An operand that is a number, or one of NumPy's arrays, has the origin of its op.
        is_result = not origin.name or origin.name.startswith("random")
        if not (is_result and node.shape and variables.is_function_call(origin)):
            return None
    return variables.assigned(origin)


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

    def __init__(self, terms: int, depth: int | None, is_path: bool) -> None:
        self.inspector = Inspector()
        self.is_path = is_path
        self.depth = depth
        self._terms = terms
        # The steps hold the story, so a cycle would keep their arrays until the collector ran.
        self._steps: WeakValueDictionary[Element, Explanation] = WeakValueDictionary()

    def step(self, element: Element, is_root: bool = False) -> Explanation:
        element = self.inspector.opened(element)
        while source := self._shown_through(element, is_root):
            element = self.inspector.opened(source)
        step = self._steps.get(element)
        if step is None:
            step = self._steps[element] = Explanation(self, element)
        return step

    def _shown_through(self, element: Element, is_root: bool) -> Element | None:
        """The element behind a view, or from before a write that went elsewhere in its array."""
        node = element.node
        if type(node) is WeakFloat and node.inputs:
            return Element(node.inputs[0], element.at)
        is_write = isinstance(node, Update | Scatter) and not is_lost(node)
        if not (is_write or (is_view(node) and not (is_root and node.shape))):
            return None
        try:
            source, *others = causes(self.inspector, element, 1).elements
        except OverwrittenError:
            return None
        is_touched = is_write and (others or source != Element(node.inputs[0], element.at))
        return None if is_touched or is_overwritten(source.node) else source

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

    def _handed_over(self, node: Op, call: Op, origin: Origin) -> Op:
        """A node, with the steps that are part of a call put down to another origin."""
        if not is_part_of(node, call):
            return node
        inputs = tuple(self._handed_over(source, call, origin) for source in node.inputs)
        return node.rebuild(inputs, origin=origin)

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
            view = AxisView(self._handed_over(source, node, origin), axes)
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


def _explanation_tree(rows: list[Row], timeline: str) -> str:
    """An explanation whose steps fold."""
    parts = [timeline]
    for row, following in zip(rows, [*(row.level for row in rows[1:]), 0], strict=True):
        if row.skipped:
            parts.append(tag("div", "padding-left:2em", faint(f"⋮ {row.skipped}")))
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
    return f"{bold(row.name)} = {value} {escape(row.note)}{place}"
