"""Lets history draw a large array again, from its generator's state, instead of keeping it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine.retention import past

# A state takes as long to copy as some hundreds of numbers take to draw, and may be as large.
LEAST_REDRAWN = 1024
_STATE_BYTES = 3072


@dataclass(frozen=True, slots=True)
class Redraw:
    """One call of a generator's method, from the state that it had."""

    kind: type
    bits: type
    state: Any
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        generator = self.kind(self.bits(0))
        if self.kind is np.random.RandomState:
            generator.set_state(self.state)
        else:
            generator.bit_generator.state = self.state
        return getattr(generator, self.name)(*self.args, **self.kwargs)


def redraw(generator: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Redraw | None:
    """What repeats a call that is about to be made, if its plain arguments may ask for much."""
    size = 1
    for each in (*args, *kwargs.values()):
        if type(each) is tuple and all(type(extent) is int for extent in each):
            size *= math.prod(each)
        elif type(each) is int:
            size *= each or 1
        elif not (each is None or isinstance(each, float | str | type | np.dtype)):
            return None
    kind = type(generator)
    if size < LEAST_REDRAWN or kind not in (np.random.RandomState, np.random.Generator):
        return None
    is_legacy = kind is np.random.RandomState
    bits = generator._bit_generator
    if type(bits).__module__.partition(".")[0] not in ("numpy", "lazytensor"):
        return None
    past.weigh(_STATE_BYTES)
    state = generator.get_state(legacy=False) if is_legacy else bits.state
    return Redraw(kind, getattr(np.random, state["bit_generator"]), state, name, args, kwargs)
