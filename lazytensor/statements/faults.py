"""Gives NumPy's warnings for the floating-point faults of a statement's steps."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ..ops.origin import Unrecorded
from ..runtime import places

# In the order of NumPy's flags.
_KINDS = {
    "divide": "divide by zero",
    "over": "overflow",
    "under": "underflow",
    "invalid": "invalid value",
}
_warned: dict[str, dict[Any, Any]] = {}


def watched() -> int:
    """The flags that warn under the present `errstate`, or -1 if one does more than that."""
    modes: Any = np.geterr()
    if not {"ignore", "warn"}.issuperset(modes.values()):
        return -1
    return sum(1 << k for k, kind in enumerate(_KINDS) if modes[kind] == "warn")


def warn(function: Any, flags: int, place: int, folding: bool) -> None:
    """Warn at the place that recorded a step. `function` is `None` for a cast."""
    origin = Unrecorded(places.known.get(place))
    name = "reduce" if folding else getattr(function, "__name__", "cast")
    registry = _warned.setdefault(origin.filename, {})
    for k, kind in enumerate(_KINDS.values()):
        if flags >> k & 1:
            message = f"{kind} encountered in {name}"
            warnings.warn_explicit(
                message, RuntimeWarning, origin.filename, origin.lineno, registry=registry
            )
