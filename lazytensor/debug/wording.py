"""Names nodes, elements and source lines the way the user knows them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..ops.indexed import Scatter
from ..ops.leaves import Constant, External, Overwritten, Stored
from ..ops.node import Op
from ..ops.origin import Origin
from ..ops.patchwork import Update
from ..ops.pointwise import Cast, Tabled

HISTORY_ADVICE = "run the computation under lt.keep_history()"

_WORDS = {"getitem": "index", "setitem": "write"}


class Line(NamedTuple):
    """A line of the user's program."""

    filename: str
    lineno: int
    source: str

    @staticmethod
    def of(origin: Origin) -> Line:
        return Line(origin.filename, origin.lineno, origin.source)

    @property
    def place(self) -> str:
        """`model.py:12`, or `In[3]:2` in a notebook."""
        return f"{_cell(self.filename) or os.path.basename(self.filename)}:{self.lineno}"

    def __str__(self) -> str:
        """The two lines that a traceback would give."""
        where = f"Cell {cell}" if (cell := _cell(self.filename)) else f'File "{self.filename}"'
        return f"  {where}, line {self.lineno}" + (self.source and f"\n    {self.source}")


def _cell(filename: str) -> str | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    named = shell and shell.compile.format_code_name(filename)
    return named[1] if named else None


def word(node: Op) -> str:
    """The function that the user called to get a node."""
    if is_lost(node):
        return _WORDS.get(node.origin.name or "", node.origin.name) or "result"
    if isinstance(node, Stored | External):
        return "input"
    if isinstance(node, Constant | Update | Scatter) or node.origin.name is None:
        return node.name
    return _WORDS.get(node.origin.name, node.origin.name)


def is_lost(node: Op) -> bool:
    """Whether a node was computed by ops that history no longer holds."""
    return isinstance(node, Overwritten) or (isinstance(node, Stored) and node.forgotten)


def _is_promotion(node: Op) -> bool:
    """Whether a node is a cast that an operator put in, which the user never wrote."""
    return isinstance(node, Cast) and node.origin.name is None


def past_promotion(node: Op) -> Op:
    """An operand as the user gave it."""
    return node.inputs[0] if _is_promotion(node) and node.buffer is None else node


def is_part_of(node: Op, whole: Op) -> bool:
    """Whether a node is an inner step of the call that gave `whole`."""
    if isinstance(node, Constant | Stored | External | Overwritten):
        return False
    if node.origin is not whole.origin:
        return _is_promotion(node)
    # `x[0] += 1` is an addition and then a write.
    return not (isinstance(node, Tabled) and word(whole) == "write")


def call_of(node: Op) -> tuple[Origin, str]:
    """A value that the nodes of one call share."""
    return node.origin, word(node)


def calls(nodes: Iterable[Op]) -> list[Op]:
    """For each call among some nodes, which are inputs first, the last node that it built."""
    written = (node for node in nodes if not (isinstance(node, Constant) or _is_promotion(node)))
    return list({call_of(node): node for node in written}.values())


def subscript(at: Sequence[int]) -> str:
    """`[2, 5]`, or nothing for the element of a scalar."""
    return str(list(at)) if at else ""


def counted(count: int, noun: str) -> str:
    """`1 term`, or `1,000 terms`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
