"""Decides when a place in the user's program is hot, and what work there is small."""

from __future__ import annotations

import dis
import math
from itertools import zip_longest
from types import FrameType
from typing import Any

import numpy as np

from ..engine.costs import PLAN_NODE
from ..engine.history import keeping
from ..engine.retention import past
from ..ops.origin import is_ours
from ..runtime import places, selector
from ..runtime.settings import settings
from ..runtime.sites import sites
from .callers import needs_ndarrays
from .tracing import under_way

PLAIN, SUBSCRIPT, PROTOCOL = range(3)
"""The ways in which a place reaches a tensor: libraries come by `PROTOCOL`, from NumPy's API."""


def _key_of(frame: FrameType) -> int:
    return id(frame.f_code) + frame.f_lasti


def known_hot(frame: FrameType) -> int:
    """The key of the place that a frame is at, if that is hot already, or else 0."""
    key = _key_of(frame)
    return key if places.hot[key % places.SLOTS] == key else 0


def hot_place(frame: FrameType) -> int:
    """The key of the place that a frame is at, if that is hot and in no library, or else 0."""
    key = _key_of(frame)
    return key if not under_way and (known_hot(frame) or warm(key, frame, PROTOCOL)) else 0


def warm(key: int, frame: FrameType | None, way: int) -> bool:
    """Count a pass through a place that is not hot, and say whether it now is."""
    place = places.known.get(key)
    if place is None:
        if frame is None:
            return False
        code, offset = frame.f_code, frame.f_lasti
        # Compiled code that swaps rows, as NumPy's `shuffle` does, is for `swaps` to see.
        swapping = way == SUBSCRIPT and "CALL" in dis.opname[code.co_code[offset]]
        never = swapping or is_ours(code) or (way == PROTOCOL and needs_ndarrays(frame))
        call = sites.call(code, offset, frame.f_globals.get("__name__", "<string>"))
        place = places.Place(code, offset, -math.inf if never else 0, call.counter)
        place.era = past.pauses
    elif place.passes < 0:
        places.mark(key, False)
        return False
    if not places.known.count(key, place) or keeping():
        return False
    if selector.requested() not in (None, "host"):
        return False
    if any(least < PLAN_NODE for least in settings.thresholds.values()):
        return False
    places.mark(key, True)
    # A place from before the last pause is not in a new loop, but around the one that paused.
    if place.era == past.pauses:
        past.restart()
    return True


def picked_size(array: Any, key: Any) -> int:
    """At most how many elements a key with index arrays picks from an array."""
    if type(key) is np.ndarray and array.ndim == 1:
        return key.size
    parts = key if type(key) is tuple else (key,)
    indices = [np.asarray(part) for part in parts if type(part) in (np.ndarray, list, tuple)]
    if len(indices) == 1 and indices[0].dtype.kind == "b":
        return int(array.size)
    shapes = {index.shape for index in indices}
    count = indices[0].size if len(shapes) == 1 else math.prod([index.size for index in indices])
    if any(part is None or part is ... for part in parts):
        return count * math.prod(sorted(array.shape)[len(indices) :])
    axes: Any = zip_longest(array.shape, parts[: array.ndim], fillvalue=slice(None))
    return count * math.prod([extent for extent, part in axes if type(part) is slice])
