"""`RandomState`, and the functions that draw from NumPy's global one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...tensor import tracing
from .seeds import Seeded
from .sources import Mirror, Source, with_every_method


@with_every_method
class RandomState(Source, Seeded, np.random.RandomState, metaclass=Mirror):
    """NumPy's `RandomState`, with its numbers as tensors."""

    def __init__(self, seed: Any = None) -> None:
        if isinstance(seed, np.random.BitGenerator):
            tracing.refuse_if_tracing("making a RandomState", getattr(seed, "_born_in", None))
        super().__init__(seed)
        self._numpy = np.random.RandomState(self._bit_generator)

    def __reduce__(self) -> Any:
        return RandomState, (self._bit_generator,), self.get_state(legacy=False)


_global = Source()
_global._numpy = np.random


def legacy_function(name: str) -> Callable[..., Any]:
    """The function of `numpy.random` with this name, with its numbers as tensors."""

    @functools.wraps(getattr(np.random, name), ("__doc__",), ())
    def function(*args: Any, **kwargs: Any) -> Any:
        return _global._in_numpy(name, *args, **kwargs)

    function.__module__ = "lazytensor.random"
    function.__name__ = function.__qualname__ = name
    return function
