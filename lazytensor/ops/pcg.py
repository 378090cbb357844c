"""NumPy's PCG64 stream, at any position.

A step takes the 128-bit state `s` to `A * s + increment`. So `n` steps take it to `s + G(n) * d`,
where `d` is what the first step adds and `G(n) = 1 + A + ... + A ** (n - 1)`. As
`G(m + n) = G(m) + A ** m * G(n)`, one table of `G` and of powers serves every seed.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.types import FLOAT64, UINT64, Array, DType, Shape
from .coordinates import Coordinate
from .leaves import Stored
from .node import Op, Read
from .random import HALF_WORD, RandomUniform

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_WORD, _WIDE = 2**64 - 1, 2**128 - 1
# Each digit of a word's number costs a 128-bit product. Two serve 2**28 words, from 1 MiB.
_MOST_DIGIT_BITS = 14
# Seeding is the slow part of making a bit generator, whose state is about to be replaced.
_ANY_SEED = np.random.SeedSequence(0)


class Position(NamedTuple):
    """A place in a stream. A float32 takes half of a word, and leaves the rest for the next."""

    spare: int
    """The last high half, plus `2**32` if it is still to be used."""
    state: int
    increment: int

    @staticmethod
    def of(bits: np.random.PCG64) -> Position:
        found = bits.state
        spare = bool(found["has_uint32"]) << 32 | found["uinteger"]
        return Position(spare, found["state"]["state"], found["state"]["inc"])

    @staticmethod
    def from_scalars(spare: int, *halves: int) -> Position:
        return Position(spare, halves[0] << 64 | halves[1], halves[2] << 64 | halves[3])

    def scalars(self) -> list[Array]:
        """The seed of a draw from here."""
        words = self.spare, *divmod(self.state, 2**64), *divmod(self.increment, 2**64)
        return [np.array(word, UINT64) for word in words]

    def put(self, bits: np.random.PCG64) -> None:
        bits.state = {
            "bit_generator": type(bits).__name__,
            "state": {"state": self.state, "inc": self.increment},
            "has_uint32": self.spare >> 32,
            "uinteger": self.spare & HALF_WORD,
        }

    def jumped(self, total: Any) -> Any:
        """The state after `n` steps, given `G(n)` as an integer or an array of those."""
        first_step = ((MULTIPLIER - 1) * self.state + self.increment) & _WIDE
        return (self.state + total * first_step) & _WIDE

    def after(self, count: int, dtype: DType) -> Position:
        """Where drawing this many floats leaves the stream."""
        if dtype == FLOAT64 or not count:
            return Position(self.spare, self.jumped(_total(count)), self.increment)
        halves = count - (self.spare >> 32)
        state = self.jumped(_total((halves + 1) // 2))
        last = _word(state) >> 32 if halves else self.spare & HALF_WORD
        return Position(halves % 2 << 32 | last, state, self.increment)


class PcgUniform(RandomUniform):
    """NumPy's `random` on PCG64. Its inputs are a `Position`'s scalars, then a table of jumps."""

    cost = 8

    def __init__(self, shape: Shape, dtype: DType, seed: tuple[Op, ...]) -> None:
        bits = max(math.prod(shape) - 1, 1).bit_length()
        levels = max(-(-bits // _MOST_DIGIT_BITS), 2)
        super().__init__(shape, dtype, (*seed, Stored(_table(levels, 2 ** -(-bits // levels)))))

    @property
    def seed(self) -> tuple[Op, ...]:
        return self.inputs[:-1]

    def lookups(self, offset: Coordinate) -> list[Read]:
        """For each digit of the word's number, from the last: `G`, then any power, high first."""
        table = self.inputs[-1]
        levels, _, base = table.shape
        word = offset if self.dtype == FLOAT64 else offset // 2
        return [
            Read(table, (level, row, word // base**level % base))
            for level in range(levels)
            for row in range(4 if level else 2)
        ]

    def _runs(self, spans: Iterable[range], *seed: int) -> Iterator[Array]:
        start, bits = Position.from_scalars(*seed), np.random.PCG64(_ANY_SEED)
        for span in spans:
            start.after(span.start, self.dtype).put(bits)
            yield np.random.Generator(bits).random(len(span), self.dtype)

    def _scattered(self, offsets: Array, *seed: int) -> Array:
        start = Position.from_scalars(*seed)
        halves = 2 * offsets + 1 if self.dtype == FLOAT64 else offsets - (start.spare >> 32)
        total = 0
        levels, _, base = self.inputs[-1].shape
        for level, (totals, powers) in enumerate(_jumps(levels, base)):
            digit = halves // 2 // base**level % base
            total = (totals[digit] + powers[digit] * total) & _WIDE
        words = _word(start.after(1, FLOAT64).jumped(total)).astype(UINT64)
        words[halves < 0] = (start.spare & HALF_WORD) << 32
        return self.from_words(np.where(halves % 2, words, words << 32))


def _word(state: Any) -> Any:
    """The output of a state, or of each in an array of Python's integers."""
    folded, turn = (state >> 64 ^ state) & _WORD, state >> 122
    return (folded >> turn | folded << 64 - turn) & _WORD


@functools.lru_cache(64)
def _total(steps: int) -> int:
    """`G(steps)`. The wider modulus keeps the division exact."""
    return (pow(MULTIPLIER, steps, MULTIPLIER - 1 << 128) - 1) // (MULTIPLIER - 1)


@functools.lru_cache(32)
def _jumps(levels: int, base: int) -> Array:
    """`G(n)` and `A ** n` as Python's integers, for each `n = digit * base ** level`."""
    jumps = np.empty((levels, 2, base), object)
    for level in range(levels):
        unit, total, power = _total(base**level), 0, 1
        for digit in range(base):
            jumps[level, :, digit] = total, power
            total = (total + power * unit) & _WIDE
            power = ((MULTIPLIER - 1) * total + 1) & _WIDE
    return jumps


@functools.lru_cache(32)
def _table(levels: int, base: int) -> Buffer:
    """The jumps in words. Draws share the buffer, so that it goes to a device once."""
    jumps = _jumps(levels, base)
    words = np.stack([jumps >> 64, jumps & _WORD], axis=2).astype(UINT64).reshape(levels, 4, base)
    table = Buffer(selector.devices("host")[0], words, words.shape, UINT64)
    table._borrowed = True
    return table
