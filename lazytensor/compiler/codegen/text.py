"""A kernel's body as it is written out, with the arrays, scalars and integers that it takes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ...ops.node import Op
from ...regions.index import CLAMP, LOADED, QUOTIENT, Atom, Index, Term, Var
from ..plan.memory import Slot

# Told a stride, GCC loads all the elements in between and shuffles them. That takes it minutes
# to compile if they are thousands.
_MOST_KNOWN_STRIDE = 16
# Integers up to the first are worth compiling in, as are powers of two up to the second.
SMALL_NUMBER, ROUND_NUMBER = 128, 4096

Names = Mapping[Var | int, str]
"""The text of each loop variable, and of each computed term of an index by its number."""


class Text:
    """Lines of C. Integers are named, so that one text serves many shapes and offsets."""

    def __init__(self, slots: Mapping[Op, Slot], most_numbers: int) -> None:
        self.lines: list[str] = []
        self.declarations: list[str] = []
        """What has to stand at the top of the kernel."""
        self.functions: dict[str, str] = {}
        self.arrays: dict[Slot, str] = {}
        self.written: set[Slot] = set()
        self.scalars: dict[Op, str] = {}
        self.numbers: dict[tuple[int, bool], str] = {}
        """Each integer, with whether it must stay an argument, as a position that may change."""
        self.vectorised: set[str] = set()
        """The names of the loop variables that a C compiler spreads over vectors."""
        self._slots = slots
        self._most_numbers = most_numbers
        self._bases: dict[Slot, int] = {}
        self._counter = itertools.count()
        self._depth = 1

    def line(self, *lines: str) -> None:
        self.lines += ["  " * self._depth + line for line in lines]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self, prefix: str) -> str:
        """A new name. The prefix can't be that of a type, such as the `i` of `i8`."""
        return f"{prefix}{next(self._counter)}"

    def number(self, value: int, position: bool = False) -> str:
        if value < 0:
            return f"-{self.number(-value, position)}"
        if (value, position) not in self.numbers:
            if value <= (0 if position else 1) or len(self.numbers) >= self._most_numbers:
                return str(value) if value < 2**31 else f"(idx){value}"
            self.numbers[value, position] = f"n{len(self.numbers)}"
        return self.numbers[value, position]

    def takes(self, node: Op) -> bool:
        return node in self._slots

    def scalar(self, node: Op) -> str:
        return "arguments." + self.scalars.setdefault(node, f"s{len(self.scalars)}")

    def element(self, array: Op, offset: Index, names: Names, write: bool = False) -> str:
        """One element of an array. Offsets are relative to the first, as a stencil's are steady."""
        slot = self._slots[array]
        if write:
            self.written.add(slot)
        base = self._bases.setdefault(slot, offset.constant)
        pointer = self.arrays.setdefault(slot, f"p{len(self.arrays)}")
        return f"{pointer}[{_plus(self.index(offset - base, names), self.number(base, True))}]"

    def index(self, index: Index, names: Names) -> str:
        total = "0"
        for term, coefficient in sorted(index.terms.items(), key=_outer_first):
            name, stride = self._term(term, names), abs(coefficient)
            hidden = stride > _MOST_KNOWN_STRIDE and name in self.vectorised
            factor = "" if stride == 1 else f" * {self.number(stride, hidden)}"
            total = _plus(total, "-" * (coefficient < 0) + name + factor)
        return _plus(total, self.number(index.constant))

    def _term(self, term: Term, names: Names) -> str:
        if isinstance(term, Var):
            return names[term]
        if term.kind == LOADED:
            computed = isinstance(term.detail, int)
            return f"(idx){names[term.detail] if computed else self.scalar(term.detail)}"
        inner = self.index(term.inner, names)
        if term.kind == CLAMP:
            if term.inner.low < term.low:
                inner = f"larger({inner}, {self.number(term.low)})"
            if term.inner.high > term.high:
                inner = f"smaller({inner}, {self.number(term.high)})"
            return inner
        # A power of two that is compiled in makes the division a shift.
        shifts = term.detail.bit_count() == 1 and term.detail > ROUND_NUMBER
        divisor = f"(idx){term.detail}" if shifts else self.number(term.detail)
        if term.kind == QUOTIENT:
            return f"quotient({inner}, {divisor})"
        function = "wrapped" if term.inner.high < 2 * term.detail else "residue"
        return f"{function}({inner}, {divisor})"


def _plus(left: str, right: str) -> str:
    if "0" in (left, right):
        return left if right == "0" else right
    return f"{left} - {right[1:]}" if right.startswith("-") else f"{left} + {right}"


def _outer_first(item: tuple[Term, int]) -> tuple[int, str]:
    term, coefficient = item
    return -abs(coefficient), term.kind if isinstance(term, Atom) else term.level
