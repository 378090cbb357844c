"""Decides when a place in the user's program becomes hot."""

from __future__ import annotations

import dis
import math
from types import FrameType

from ..engine.costs import PLAN_NODE
from ..engine.history import keeping
from ..engine.routes import observer
from ..ops.origin import is_ours
from ..runtime import places, selector
from ..runtime.settings import settings


def warm(key: int, frame: FrameType | None, subscript: bool) -> bool:
    """Count a pass through a place that is not hot, and say whether it now is."""
    place = places.known.get(key)
    if place is None:
        if frame is None:
            return False
        code, offset = frame.f_code, frame.f_lasti
        # Compiled code that swaps rows, as NumPy's `shuffle` does, is for `swaps` to see.
        swapping = subscript and "CALL" in dis.opname[code.co_code[offset]]
        place = places.Place(code, offset, -math.inf if swapping or is_ours(code) else 0)
    elif place.passes < 0:
        return False
    if not places.known.count(key, place) or keeping() or observer.get():
        return False
    if selector.requested() not in (None, "host"):
        return False
    if any(least < PLAN_NODE for least in settings.thresholds.values()):
        return False
    places.heat(key)
    return True
