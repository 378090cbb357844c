"""Random numbers as a function of (key, draw, element).

Word `w` of a draw is output `w` of `np.random.Philox(key=key, counter=[0, draw, 0, 0])`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..runtime.types import FLOAT64, UINT64, Array
from .coordinates import Coordinate, Coordinates, ravel
from .node import Op, Read

MULTIPLIERS = 0xD2E7470EE14C6C93, 0xCA5A826395121157
KEY_STEPS = 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B
ROUNDS = 10
HALF_WORD = 2**32 - 1

# Seeking NumPy's generator costs about as much as computing this many elements with array ops.
_SEEK_COST = 32
# Elements that are no further apart than this are drawn with those between them.
_WIDEST_GAP = 32
_BATCH = 8192


class Random(Op):
    """One draw. On Philox its inputs are uint64 scalars: the key's halves, the draw's number."""

    cost = 16
    words = 1
    """How many consecutive words each element takes."""

    @property
    def seed(self) -> tuple[Op, ...]:
        """The scalars that decide the numbers."""
        return self.inputs

    def lookups(self, offset: Coordinate) -> list[Read]:
        """What a kernel reads, besides the seed, for the element at a row-major offset."""
        return []

    def reads(self, at: Coordinates) -> Sequence[Read]:
        return [Read(part, ()) for part in self.seed]

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        """The elements at `at`, whose row-major offsets increase."""
        offsets = np.asarray(ravel(at, self.shape))
        flat, seed = offsets.reshape(-1), [*map(int, blocks)]
        if not len(flat):
            return np.empty(offsets.shape, self.dtype)
        if flat[-1] - flat[0] < len(flat):
            return next(self._runs([_span(flat)], *seed)).reshape(offsets.shape)
        breaks = np.nonzero(np.diff(flat) > _WIDEST_GAP)[0] + 1
        if len(breaks) > _WIDEST_GAP + len(flat) // _SEEK_COST:
            batches = np.array_split(flat, len(flat) // _BATCH + 1)
            found = [self._scattered(batch, *seed) for batch in batches]
        else:
            near = np.split(flat, breaks)
            runs = self._runs(map(_span, near), *seed)
            found = [run[wanted - wanted[0]] for run, wanted in zip(runs, near, strict=True)]
        return np.concatenate(found).reshape(offsets.shape)

    def from_words(self, *words: Array) -> Array:
        raise NotImplementedError

    def _runs(self, spans: Iterable[range], *seed: int) -> Iterator[Array]:
        """The elements in each span, from NumPy's generator."""
        key_low, key_high, draw = seed
        generator = np.random.Philox(key=key_low | key_high << 64)
        state = generator.state
        for span in spans:
            counter, skipped = divmod(span.start * self.words, 4)
            state["state"]["counter"][:2] = counter, draw
            generator.state = state
            words = generator.random_raw(skipped + len(span) * self.words)[skipped:]
            yield self.from_words(*words.reshape(-1, self.words).T)

    def _scattered(self, offsets: Array, *seed: int) -> Array:
        """Elements that are too far apart for runs."""
        counters, first = np.divmod(offsets * self.words, 4)
        blocks, rows = _philox(counters, *seed), np.arange(len(offsets))
        return self.from_words(*(blocks[rows, first + k] for k in range(self.words)))


class RandomBits(Random):
    """Raw uint64 words."""

    name = "random_bits"

    def from_words(self, *words: Array) -> Array:
        return words[0]


class RandomFloat(Random):
    """Float32 or float64 values. The top bits of a word make a uniform one in [0, 1)."""

    @property
    def digits(self) -> int:
        return 53 if self.dtype == FLOAT64 else 24

    def from_words(self, *words: Array) -> Array:
        top = (words[0] >> (64 - self.digits)).view(np.int64)
        scaled: Array = top.astype(self.dtype) * 2.0**-self.digits
        return scaled


class RandomUniform(RandomFloat):
    """Uniform values in [0, 1)."""

    name = "random"
    exact = True


class RandomNormal(RandomFloat):
    """Standard normal values, by the Box-Muller transform of two uniform ones."""

    name = "standard_normal"
    cost = 48
    words = 2

    def from_words(self, *words: Array) -> Array:
        radius, angle = (RandomFloat.from_words(self, word) for word in words)
        normal: Array = np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * np.pi * angle)
        return normal


def _span(offsets: Array) -> range:
    return range(int(offsets[0]), int(offsets[-1]) + 1)


def _philox(counters: Array, key_low: int, key_high: int, draw: int) -> Array:
    """Four words for each counter, which NumPy's generator increments before use."""
    a = counters.astype(UINT64) + 1
    b, c, d = (np.full(1, word, UINT64) for word in (draw, 0, 0))
    for _ in range(ROUNDS):
        first, second = high_product(a, MULTIPLIERS[0]), high_product(c, MULTIPLIERS[1])
        a, b, c, d = (
            second ^ b ^ key_low,
            c * MULTIPLIERS[1],
            first ^ d ^ key_high,
            a * MULTIPLIERS[0],
        )
        key_low, key_high = (key_low + KEY_STEPS[0]) % 2**64, (key_high + KEY_STEPS[1]) % 2**64
    return np.stack([a, b, c, d], axis=1)


def high_product(words: Any, factor: Any) -> Any:
    """The top 64 bits of a 128-bit product, for uint64 arrays or tensors."""
    low, high = words & HALF_WORD, words >> 32
    middle = high * (factor & HALF_WORD) + (low * (factor & HALF_WORD) >> 32)
    carry = low * (factor >> 32) + (middle & HALF_WORD)
    return high * (factor >> 32) + (middle >> 32) + (carry >> 32)
