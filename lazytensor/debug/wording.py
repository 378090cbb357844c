"""Names nodes, elements and source lines the way the user knows them."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Sequence
from traceback import FrameSummary
from typing import NamedTuple

from ..ops.following import Derived
from ..ops.leaves import Constant, External, Stored
from ..ops.movement import AxisView, Mapped, Movement, Reshape
from ..ops.node import Op
from ..ops.origin import Origin
from ..ops.pointwise import Cast

HISTORY_ADVICE = "raise lt.settings.history_limit, or run it under lt.keep_history()"

LIBRARIES = *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen"
_WORDS = {"getitem": "index", "setitem": "write", "cast": "astype"}


class Line(NamedTuple):
    """A line of the user's program."""

    filename: str
    lineno: int
    source: str

    @staticmethod
    def of(origin: Origin) -> Line:
        return Line(origin.filename, origin.lineno, origin.source)

    @staticmethod
    def at(filename: str, lineno: int) -> Line:
        return Line(filename, lineno, linecache.getline(filename, lineno).strip())

    @property
    def place(self) -> str:
        """`model.py:12`, or `In[3]:2` in a notebook."""
        return f"{_cell(self.filename) or os.path.basename(self.filename)}:{self.lineno}"

    def __str__(self) -> str:
        """The two lines that a traceback would give."""
        where = f"Cell {cell}" if (cell := _cell(self.filename)) else f'File "{self.filename}"'
        return f"  {where}, line {self.lineno}" + (self.source and f"\n    {self.source}")


def traced(origin: Origin) -> str:
    """An origin's line, with its function, its run, and the user's functions that called it."""
    call = origin.site.call
    head, *source = str(Line.of(origin)).split("\n")
    head += f", in {call.code.co_name}" * (call.code.co_name != "<module>")
    head += f", run {origin.run:,}" * is_repeated(origin)
    # Only the nearest caller is known for every run.
    verbs = "called", "first called" if is_repeated(origin) else "called"
    callers = [
        f"  {verbs[k > 0]} from {frame.name}, {Line(frame.filename, frame.lineno or 0, '').place}"
        + f"  {frame.line}".rstrip()
        for k, frame in enumerate(callers_of(origin))
    ]
    return "\n".join([head, *source, *callers])


def is_repeated(origin: Origin) -> bool:
    return origin.run > 0 or origin.site.call.counter[0] > 1


def callers_of(origin: Origin) -> tuple[FrameSummary, ...]:
    """The calls that led to a line, innermost first, as far as they are the user's own."""
    found = []
    below = origin.site.call
    for call in origin.site.callers:
        leaves = call.filename.startswith(LIBRARIES) and not below.filename.startswith(LIBRARIES)
        if leaves or below.code.co_name == "<module>":
            break
        found.append(FrameSummary(call.filename, call.lineno, call.code.co_name, line=call.source))
        below = call
    return tuple(found)


def _cell(filename: str) -> str | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    named = shell and shell.compile.format_code_name(filename)
    return named[1] if named else None


def word(node: Op) -> str:
    """The function that the user called to get a node."""
    name = node.origin.name
    if is_lost(node) or getattr(node, "sources", None):
        name = name or "result"
    elif isinstance(node, Stored | External):
        name = "input"
    elif isinstance(node, Constant):
        name = "constant"
    elif name is None and isinstance(node, AxisView):
        axes = [axis for _, step, axis in node.axes.sources if step]
        grows = node.size > node.inputs[0].size
        name = "broadcast" if grows else "transpose" if axes != sorted(axes) else "view"
    name = name or node.name
    return _WORDS.get(name, name)


def described(node: Op) -> str:
    """The same, or `the gradient of` it."""
    is_derived = isinstance(node.origin, Derived) and bool(node.inputs)
    return "the gradient of " * is_derived + word(node)


def is_lost(node: Op) -> bool:
    """Whether a node was computed by ops that history no longer holds."""
    return node.state.forgotten or is_overwritten(node)


def is_view(node: Op) -> bool:
    """Whether a node only shows an array in another way, and is no step of the user's."""
    return isinstance(node, Mapped | Reshape) and node.origin.name is None and not is_lost(node)


def is_overwritten(node: Op) -> bool:
    """Whether a node's memory has been given to another."""
    return node.buffer is not None and node.buffer._failure is not None


def is_part_of(node: Op, whole: Op) -> bool:
    """Whether a node is an inner step of the call that gave `whole`."""
    if isinstance(node, Constant | Stored | External) or is_lost(node):
        return False
    if node.origin is whole.origin:
        return True
    # An operator gives each node an origin of its own, even the casts that promote its operands.
    implicit = node.origin.name is None and isinstance(node, Cast | Movement)
    return implicit and node.origin.place == whole.origin.place


def calls(nodes: Sequence[Op]) -> dict[Op, Op]:
    """For each node but the constants, the one that stands for its call. Inputs come first."""
    ends: dict[Op, Op] = {}
    operands: defaultdict[Op, set[Op]] = defaultdict(set)
    for node in reversed(nodes):
        end = ends.setdefault(node, node)
        for source in node.inputs:
            if is_part_of(source, end):
                ends.setdefault(source, end)
            else:
                operands[end].add(source)
    # A view builds its nodes afresh for each use, and those are still one call.
    alike: dict[object, Op] = {}
    same = {
        end: alike.setdefault((end.origin, word(end), frozenset(operands[end])), end)
        for end in nodes
        if ends[end] is end
    }
    return {node: same[ends[node]] for node in nodes if not isinstance(node, Constant)}


def subscript(at: Sequence[int]) -> str:
    """`[2, 5]`, or nothing for the element of a scalar."""
    return str(list(at)) if at else ""


def counted(count: int, noun: str) -> str:
    """`1 term`, or `1,000 terms`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
