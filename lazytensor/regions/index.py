"""Symbolic integers: sums of loop variables, and of quotients, remainders and clamps of such sums.

Every sum knows its bounds, which is how most divisions and clamps disappear.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

QUOTIENT, REMAINDER, CLAMP, LOADED = "quotient", "remainder", "clamp", "loaded"


class Var(NamedTuple):
    """A loop variable in `range(extent)`. Loops of one depth and extent share their variable."""

    level: str
    extent: int
    stop: Index | None = None
    """Where the loop ends, if that can be short of `extent`."""


def trips(loops: Iterable[Var]) -> int:
    """How many steps some nested loops take."""
    return math.prod(variable.extent for variable in loops)


class Atom(NamedTuple):
    """A term that is not linear in the loop variables, and lies in `low..high`."""

    kind: str
    inner: Index
    """What is divided or clamped, or the offset that is loaded. It is not negative if divided."""
    low: int
    high: int
    detail: Any = None
    """The divisor, or the node that is loaded from. In a kernel's value, an operand's number."""


Term: TypeAlias = Var | Atom


class Index:
    """`constant + sum(coefficient * term)`, with Python's meaning of `//` and `%`."""

    __slots__ = ("_hash", "constant", "free", "high", "low", "terms")

    free: frozenset[Var]

    def __init__(self, terms: dict[Term, int], constant: int = 0) -> None:
        self.terms = terms
        self.constant = low = high = constant
        free: set[Var] = set()
        for term, coefficient in terms.items():
            if isinstance(term, Var):
                ends = 0, (term.extent - 1) * coefficient
                free.add(term)
            else:
                ends = term.low * coefficient, term.high * coefficient
                free |= term.inner.free
            low += min(ends)
            high += max(ends)
        self.low, self.high = low, high
        self.free = frozenset(free)
        self._hash = hash((frozenset(terms.items()), constant))

    @staticmethod
    def of(value: Index | Term | int) -> Index:
        if isinstance(value, Index):
            return value
        return Index({value: 1}) if isinstance(value, tuple) else Index({}, int(value))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Index)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.terms, self.constant)

    def min(self) -> int:
        return self.low

    def max(self) -> int:
        return self.high

    def __repr__(self) -> str:
        return f"Index({self.terms}, {self.constant})"

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            return _recombined(_sum(self, other, 1))
        return Index(self.terms, self.constant + int(other)) if other else self

    __radd__ = __add__

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return self * -1 + other

    def __mul__(self, factor: int) -> Index:
        if factor == 1:
            return self
        terms = {term: c * factor for term, c in self.terms.items()} if factor else {}
        return Index(terms, self.constant * factor)

    def __floordiv__(self, divisor: int) -> Index:
        whole, rest = self._multiples(divisor)
        if rest.high < divisor:
            return whole
        if factored := rest._factored(divisor):
            factor, coarse, _ = factored
            return whole + coarse // (divisor // factor)
        (term, coefficient), *others = rest.terms.items()
        if isinstance(term, Atom) and term.kind == QUOTIENT and coefficient == 1 and not others:
            earlier: int = term.detail
            return whole + (term.inner + rest.constant * earlier) // (earlier * divisor)
        quotient = Atom(QUOTIENT, rest, rest.low // divisor, rest.high // divisor, divisor)
        return whole + Index.of(quotient)

    def __mod__(self, divisor: int) -> Index:
        rest = self._multiples(divisor)[1]
        if rest.high < divisor:
            return rest
        if factored := rest._factored(divisor):
            factor, coarse, fine = factored
            return coarse % (divisor // factor) * factor + fine
        for term, c in rest.terms.items():
            if isinstance(term, Atom) and term.kind == REMAINDER and c * term.detail % divisor == 0:
                return _sum(_sum(rest, Index.of(term), -c), term.inner, c) % divisor
        return Index.of(Atom(REMAINDER, rest, 0, divisor - 1, divisor))

    def _multiples(self, divisor: int) -> tuple[Index, Index]:
        """`whole` and `rest`, where this is `whole * divisor + rest` and `rest` starts near 0."""
        rest = Index({t: c for t, c in self.terms.items() if c % divisor}, self.constant)
        shift = rest.low // divisor
        whole = Index({t: c // divisor for t, c in self.terms.items() if not c % divisor}, shift)
        return whole, rest - shift * divisor

    def _factored(self, divisor: int) -> tuple[int, Index, Index] | None:
        """A factor of the divisor, `coarse`, and a `fine` that is less than that factor."""
        for factor in sorted({math.gcd(c, divisor) for c in self.terms.values()} - {1})[::-1]:
            coarse, fine = self._multiples(factor)
            if fine.high < factor:
                return factor, coarse, fine
        return None

    def clamped(self, low: int, high: int) -> Index:
        """The nearest value in `low..high`."""
        if low <= self.low and self.high <= high:
            return self
        first, last = (min(max(end, low), high) for end in (self.low, self.high))
        return Index.of(first if first == last else Atom(CLAMP, self, first, last))

    def substituted(self, values: Mapping[Var, Index]) -> Index:
        """This sum, with other sums in place of some variables."""
        if self.free.isdisjoint(values):
            return self
        return Index.of(self.evaluated(lambda each: values.get(each) or Index.of(each)))

    def evaluated(self, value_of: Callable[[Var], Any]) -> Any:
        """This sum, given a coordinate of any kind for each variable."""
        total: Any = self.constant
        for term, coefficient in self.terms.items():
            if isinstance(term, Var):
                total = total + value_of(term) * coefficient
            else:
                total = total + _rebuilt(term, term.inner.evaluated(value_of)) * coefficient
        return total

    def atoms(self) -> Iterator[Atom]:
        """The terms that are not linear, at any depth."""
        for term in self.terms:
            if isinstance(term, Atom):
                yield term
                yield from term.inner.atoms()

    def stride(self, variable: Var) -> int | None:
        """How much this grows with a variable; `None` if not evenly."""
        if any(isinstance(term, Atom) and variable in term.inner.free for term in self.terms):
            return None
        return self.terms.get(variable, 0)


def _sum(left: Index, right: Index, factor: int) -> Index:
    terms = dict(left.terms)
    for term, coefficient in right.terms.items():
        if total := terms.pop(term, 0) + coefficient * factor:
            terms[term] = total
    return Index(terms, left.constant + right.constant * factor)


def _recombined(index: Index) -> Index:
    """The same sum, with each `x // d * d + x % d` in it made `x`."""
    for term, c in index.terms.items():
        if isinstance(term, Atom) and term.kind == REMAINDER and len(index.terms) > 1:
            quotient = term.inner // term.detail
            scale = c * term.detail
            if all(index.terms.get(t) == k * scale for t, k in quotient.terms.items()):
                rest = _sum(_sum(index, Index.of(term), -c), quotient, -scale)
                return _recombined(_sum(rest, term.inner, c))
    return index


def _rebuilt(atom: Atom, inner: Any) -> Any:
    if atom.kind == CLAMP:
        return Index.of(inner).clamped(atom.low, atom.high)
    if atom.kind == LOADED:
        return Index.of(atom._replace(inner=Index.of(inner)))
    return inner // atom.detail if atom.kind == QUOTIENT else inner % atom.detail
