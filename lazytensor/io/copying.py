"""Decides which outside arrays are read at once, and which are too large to copy."""

from __future__ import annotations

import math
import weakref

from ..ops.node import Op
from ..runtime.settings import settings
from ..runtime.types import Array
from ..tensor.intake import adopt

SMALL_BYTES = 64 << 20
"""Past this, a file that can be watched for changes is read only as it is needed."""
# Copies take no more than this share of the memory limit, so that many small files stream too.
_SHARE = 4
_TRIFLING_BYTES = 1 << 16

_live_bytes = 0


def has_room(count: int, most: float = math.inf) -> bool:
    """Whether to copy this many bytes."""
    room = min(most, settings.memory_limit // _SHARE - _live_bytes)
    return count <= max(room, _TRIFLING_BYTES)


def copied(array: Array) -> Op:
    """A node on a row-major array that has just been read."""
    _count(array.nbytes)
    weakref.finalize(array, _count, -array.nbytes).atexit = False
    return adopt(array)


def _count(change: int) -> None:
    global _live_bytes
    _live_bytes += change
