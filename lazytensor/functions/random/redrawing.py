"""Lets history draw a large array again, from its generator's state, instead of keeping it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine.retention import past

# A state takes as long to copy as some hundreds of numbers take to draw, and may be as large.
LEAST_REDRAWN = 1024


@dataclass(frozen=True, slots=True)
class Redraw:
    """One call of a generator's method, from the state that it had."""

    kind: type
    bits: type
    state: Any
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    nbytes = 3072
    """About what the largest of NumPy's states weighs."""

    def __call__(self) -> Any:
        generator = self.kind(self.bits(0))
        if self.kind is np.random.RandomState:
            generator.set_state(self.state)
        else:
            generator.bit_generator.state = self.state
        return getattr(generator, self.name)(*self.args, **self.kwargs)


def redraw(generator: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Redraw | None:
    """What repeats a call that is about to be made, if its plain arguments may ask for much."""
    size, given = 1, (*args, *kwargs.values()) if kwargs else args
    for each in given:
        if type(each) is int:
            size *= each or 1
        elif type(each) is tuple and _is_plain(each):
            size *= math.prod([extent for extent in each if type(extent) is int])
    if size < LEAST_REDRAWN or past.is_paused or not _is_plain(given):
        return None
    kind = type(generator)
    if kind not in (np.random.RandomState, np.random.Generator):
        return None
    is_legacy = kind is np.random.RandomState
    bits = generator._bit_generator
    if type(bits).__module__.partition(".")[0] not in ("numpy", "lazytensor"):
        return None
    state = generator.get_state(legacy=False) if is_legacy else bits.state
    return Redraw(kind, getattr(np.random, state["bit_generator"]), state, name, args, kwargs)


def _is_plain(argument: Any) -> bool:
    """Whether an argument can't change."""
    if type(argument) is tuple:
        return all(map(_is_plain, argument))
    return argument is None or isinstance(argument, int | float | str | type | np.dtype)
