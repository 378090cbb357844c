"""Random numbers as a function of (key, draw, element).

Word `w` of a draw is output `w` of `np.random.Philox(key=key, counter=[0, draw, 0, 0])`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..regions.sets import Region
from ..runtime.types import FLOAT64, UINT64, Array, DType, Shape
from .coordinates import ravel
from .node import Op, Recipe, Request

MULTIPLIERS = 0xD2E7470EE14C6C93, 0xCA5A826395121157
KEY_STEPS = 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B
ROUNDS = 10

# Seeking NumPy's generator costs about as much as computing this many words with array ops.
_SEEK_COST = 128
_BATCH = 8192


class Random(Op):
    """One draw. Its three inputs are uint64 scalars: the halves of the key, the draw's number."""

    cost = 16
    words = 1
    """How many consecutive words each element takes."""

    def __init__(self, shape: Shape, dtype: DType, seed: tuple[Op, Op, Op]) -> None:
        super().__init__(shape, dtype, seed)

    def from_words(self, *words: Array) -> Array:
        raise NotImplementedError

    def _at(self, offsets: Array, seed: tuple[Array, ...]) -> Array:
        """The elements at increasing offsets."""
        flat, words, numbers = offsets.reshape(-1), self.words, [*map(int, seed)]
        if len(flat) and flat[-1] - flat[0] < len(flat):
            found = _runs([range(int(flat[0]) * words, (int(flat[-1]) + 1) * words)], *numbers)
        else:
            wanted = np.stack([flat * words + k for k in range(words)], axis=1)
            found = _words(wanted.reshape(-1), *numbers)
        found = found.reshape(-1, words)
        return self.from_words(*found.T).reshape(offsets.shape)

    def apply(self, *arrays: Array) -> Array:
        return self._at(np.arange(self.size).reshape(self.shape), arrays)

    def recipe(self, region: Region) -> Recipe:
        requests = [Request(part, ()) for part in self.inputs]
        return Recipe(
            requests, lambda *seed: self._at(np.asarray(ravel(region.at, self.shape)), seed)
        )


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


class RandomNormal(RandomFloat):
    """Standard normal values, by the Box-Muller transform of two uniform ones."""

    name = "standard_normal"
    cost = 48
    words = 2

    def from_words(self, *words: Array) -> Array:
        radius, angle = (RandomFloat.from_words(self, word) for word in words)
        normal: Array = np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * np.pi * angle)
        return normal


def _words(positions: Array, key_low: int, key_high: int, draw: int) -> Array:
    """The words at increasing positions of one draw."""
    if not len(positions):
        return np.empty(0, UINT64)
    breaks = np.nonzero(np.diff(positions) > 16)[0] + 1
    if len(breaks) > 16 + len(positions) // _SEEK_COST:
        counters = positions // 4
        starts = np.concatenate([[True], counters[1:] != counters[:-1]])
        batches = np.array_split(counters[starts], starts.sum() // _BATCH + 1)
        outputs = np.concatenate([_philox(batch, key_low, key_high, draw) for batch in batches])
        scattered: Array = outputs[np.cumsum(starts) - 1, positions % 4]
        return scattered
    return _runs(np.split(positions, breaks), key_low, key_high, draw)


def _runs(runs: Sequence[range | Array], key_low: int, key_high: int, draw: int) -> Array:
    """The words at some runs of nearby positions, from NumPy's generator."""
    generator = np.random.Philox(key=key_low | key_high << 64)
    state = generator.state
    found = []
    for run in runs:
        first = int(run[0]) // 4 * 4
        state["state"]["counter"][:2] = first // 4, draw
        generator.state = state
        stream = generator.random_raw(int(run[-1]) + 1 - first)
        found.append(stream[-len(run) :] if isinstance(run, range) else stream[run - first])
    return found[0] if len(found) == 1 else np.concatenate(found)


def _philox(counters: Array, key_low: int, key_high: int, draw: int) -> Array:
    """Four words for each counter, which NumPy's generator increments before use."""
    a = counters.astype(UINT64) + 1
    b, c, d = (np.full(1, word, UINT64) for word in (draw, 0, 0))
    for _ in range(ROUNDS):
        first, second = _high_product(a, MULTIPLIERS[0]), _high_product(c, MULTIPLIERS[1])
        a, b, c, d = (
            second ^ b ^ key_low,
            c * MULTIPLIERS[1],
            first ^ d ^ key_high,
            a * MULTIPLIERS[0],
        )
        key_low, key_high = (key_low + KEY_STEPS[0]) % 2**64, (key_high + KEY_STEPS[1]) % 2**64
    return np.stack([a, b, c, d], axis=1)


def _high_product(values: Array, factor: int) -> Array:
    """The top 64 bits of a 128-bit product."""
    mask = 2**32 - 1
    low, high = values & mask, values >> 32
    middle = high * (factor & mask) + (low * (factor & mask) >> 32)
    carry = low * (factor >> 32) + (middle & mask)
    product: Array = high * (factor >> 32) + (middle >> 32) + (carry >> 32)
    return product
