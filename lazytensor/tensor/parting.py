"""Parts a noted call's numbers and subscripts into its key, and what may vary under that key.

The build compiles this module if it can.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from . import primitives
from .fields import Core

# Cython would take these builtins exactly, and parting.pxd gives C types in their place.
Word = int
Real = float
Flag = bool

# In a key: a number, a negative integer, a position, and the start of a subscript.
_NUMBER, _NEGATIVE, _POSITION, _SUBSCRIPT = object(), object(), object(), object()
_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_REALS = REALS = _INTEGERS | {float, np.float16, np.float32, np.float64}
# The largest number that every dtype holds, and that a float holds with room to spare.
_MOST_OF_ALL, _MOST_EXACT = 127, 2**52
_MOST_STEP = 1 << 30


def number(given: Any, args: Any, key: list[Any]) -> Flag:
    """Add to a key the type and the sign of one of some arguments, if the rest may vary."""
    if type(given) not in _REALS or not _varies(given, args):
        return False
    key.append(type(given))
    key.append(_NEGATIVE if given < 0 and type(given) is not float else _NUMBER)
    return True


def _varies(given: Any, args: Any) -> Flag:
    """Whether a number acts on a call's tensor as any other of its type and sign does."""
    plain = given if type(given) is float or type(given) is int else given.item()
    if type(plain) is int and not -_MOST_EXACT <= plain <= _MOST_EXACT:
        return False
    real: Real = plain
    # As exponents, the first three choose another op.
    if real == 2 or real == 0.5 or real == -1 or (real == 0 and math.copysign(1, plain) < 0):
        return False
    for value in args:
        if isinstance(value, Core):
            if 0 <= real <= _MOST_OF_ALL:
                return True
            least, most = _range_of(value._dtype)
            return least <= plain <= most
    return False


@functools.cache
def _range_of(dtype: Any) -> tuple[float, float]:
    """The numbers that meet a dtype with no overflow and no loss to a float."""
    if dtype.kind in "iub":
        limits = np.iinfo(dtype if dtype.kind != "b" else np.int64)
        return max(limits.min, -_MOST_EXACT), min(limits.max, _MOST_EXACT)
    most = _MOST_EXACT if dtype.itemsize > 2 else 65504
    return -most, most


def subscript(given: Any, shape: Any, key: list[Any], offsets: list[Any]) -> Flag:
    """Part a subscript of integers and slices into its form and its lowest positions."""
    parts = given if type(given) is tuple else (given,)
    axis, rank = 0, len(shape)
    key.append(_SUBSCRIPT)
    key.append(len(parts))
    for at, part in enumerate(parts):
        if part is None:
            key.append(None)
        elif part is ...:
            key.append(part)
            for later in parts[at + 1 :]:
                rank -= later is not None
            while axis < rank:
                offsets.append(0)
                axis += 1
            rank = len(shape)
        elif axis >= rank:
            return False
        else:
            extent: Word = shape[axis]
            axis += 1
            if type(part) is int or type(part) in _INTEGERS:
                start = primitives.clamped(part)
                if not -extent <= start < extent:
                    return False
                key.append(_POSITION)
                offsets.append(start + extent if start < 0 else start)
            elif type(part) is slice:
                span: slice = part
                if not (is_bound(span.start) and is_bound(span.stop) and is_bound(span.step)):
                    return False
                step = 1 if span.step is None else primitives.clamped(span.step)
                if not step or not -_MOST_STEP < step < _MOST_STEP:
                    return False
                start = _end(span.start, extent, step, 0 if step > 0 else extent - 1)
                stop = _end(span.stop, extent, step, extent if step > 0 else -1)
                count: Word = max((stop - start + step - (1 if step > 0 else -1)) // step, 0)
                key.append(count)
                key.append(step)
                offsets.append(min(start, start + step * (count - 1)) if count else 0)
            else:
                return False
    while axis < rank:
        offsets.append(0)
        axis += 1
    return rank > 0


def _end(bound: Any, extent: Word, step: Word, default: Word) -> Word:
    """What `slice.indices` makes of a start or a stop."""
    if bound is None:
        return default
    at = primitives.clamped(bound)
    back = 1 if step < 0 else 0
    return max(at + extent, -back) if at < 0 else min(at, extent - back)


def is_bound(value: Any) -> Flag:
    return value is None or type(value) is int or type(value) in _INTEGERS
