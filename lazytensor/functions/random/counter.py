"""A generator on which a number is a function of the key, the draw and its position."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.types import UINT64, Array, Shape
from ...tensor import tracing
from ...tensor.tensor import Tensor
from .generator import SHARED, Generator, Size
from .seeds import Philox
from .sources import is_library_calling


def counter_rng(seed: Any = None) -> Generator:
    """A generator whose uniform, normal and integer draws are lazy, on a stream of its own."""
    if isinstance(seed, CounterGenerator):
        return seed
    if isinstance(seed, SHARED):
        tracing.refuse_if_tracing("drawing a key", getattr(seed, "_born_in", None))
        shared = np.random.Generator(getattr(seed, "_bit_generator", seed))
        seed = shared.integers(2**64, size=2, dtype=np.uint64)
    generator = CounterGenerator(Philox(np.random.SeedSequence() if seed is None else seed))
    if seed is None:
        generator._born_in = None
    return generator


class CounterGenerator(Generator):
    """Its Philox bit generator holds the key, and counts the draws."""

    _is_numpys = False

    def __reduce__(self) -> Any:
        tracing.refuse_if_tracing("copying a generator", self._born_in)
        return CounterGenerator, (self._bit_generator,)

    def _is_lazy(self, name: str, size: Size, *parameters: Any) -> bool:
        return not is_library_calling()

    def _is_counted(self, shape: Shape) -> bool:
        return True

    def _key(self) -> list[Array]:
        with self._bit_generator.lock:
            state = self._bit_generator.state
            counter, key = state["state"]["counter"], state["state"]["key"]
            # Someone may have read the start of this draw straight from the bit generator.
            draw = int(counter[1]) + bool(counter[0])
            counter[:2] = 0, draw + 1
            self._bit_generator.state = state
        return [np.array(word, UINT64) for word in (*key, draw)]

    def _next(self) -> np.random.Generator:
        *key, draw = self._key()
        return np.random.Generator(np.random.Philox(key=np.array(key), counter=int(draw) << 64))

    def _sized(self, drawn: Tensor, size: Size) -> Tensor:
        return Tensor._of(drawn._node, size is None and not drawn.shape)
