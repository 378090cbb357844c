"""Gives NumPy's warnings for the floating-point faults of a statement's steps."""

from __future__ import annotations

from typing import Any

from ..runtime import faults, flags, places
from ..runtime.sites import site_of, sites


def watched() -> int:
    """The flags that warn under the present `errstate`, or -1 if one does more than that."""
    return -1 if flags.may_raise() else flags.warned()


def warn(function: Any, bits: int, place: int, folding: bool) -> None:
    """Warn at the place that recorded a step. `function` is `None` for a cast."""
    places.count_runs()
    site, name = site_of(place), getattr(function, "__name__", "cast")
    # A run is counted once its op returns, which a step that is not put off has yet to do.
    run = site.call.counter[0] - (sites.here().call is not site.call)
    for bit, kind in faults.WORDS.items():
        if bits & bit:
            message = f"{kind} encountered in {'reduce' if folding else name}"
            if bit != flags.UNDERFLOW:
                faults.noted.add(faults.Fault(site, run, name, message))
            faults.warn(site.call, message)
