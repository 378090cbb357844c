"""Gives NumPy's warnings for the floating-point faults of a statement's steps."""

from __future__ import annotations

from typing import Any

from ..runtime import faults, flags, places
from ..runtime.sites import site_of, sites

QUIET = 16
"""Beside the flags of a step: they are only to be noted."""


def watched() -> int:
    """The flags that count under the present `errstate`, or -1 if one does more than warn."""
    if flags.may_raise():
        return -1
    muted = QUIET | flags.DIVIDE | flags.OVERFLOW | flags.INVALID
    return flags.warned() or muted * faults.noted.is_needed[0]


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
            if not bits & QUIET:
                faults.warn(site.call, message)
