"""Says which of NumPy's loops a statement may call, and which of those a kernel can stand for."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..ops import table
from ..runtime.types import BOOL, DTYPES, Array, DType, is_half

ROWS = {row.function: row for row in table.TABLE.values() if row.is_ufunc}
# These give other bits than their C expressions do: for zeros of both signs, or in the last place.
_UNLIKE = table.FMAX, table.FMIN, table.DEG2RAD, table.RAD2DEG


def signature(dtypes: tuple[DType, ...]) -> str:
    """A loop's entry in `ufunc.types`."""
    return f"{''.join(each.char for each in dtypes[:-1])}->{dtypes[-1].char}"


def resolved(function: Any, types: tuple[Any, ...]) -> tuple[DType, ...] | None:
    """The dtypes of the loop's operands and of its result, if a statement may call it."""
    if function is np.where:
        common = np.result_type(*[each() if type(each) is type else each for each in types[1:]])
        found = BOOL, common, common, common
    else:
        try:
            found = function.resolve_dtypes((*types, None))
        except TypeError:
            return None
        # A negative power of an integer raises from inside the loop.
        raises = function is np.power and found[-1].kind in "iu"
        if raises or signature(found) not in function.types:
            return None
    dtypes = [each for each in (*types, *found) if type(each) is not type]
    return found if all(each in DTYPES and not is_half(each) for each in dtypes) else None


def start(function: Any, dtype: DType) -> Array | None:
    """The number from which a fold starts, in the dtype of its result, if a statement may fold."""
    neutral = ROWS[function].neutral if function in ROWS else None
    if neutral is None or math.isnan(neutral) or dtype not in DTYPES:
        return None
    total = function.reduce(np.zeros(1, dtype)).dtype
    if function.identity is not None:
        return np.array(function.identity).astype(total)
    if total.kind in "iu":
        return np.array(np.iinfo(total).max if neutral > 0 else np.iinfo(total).min, total)
    return None if total.kind == "c" else np.array(neutral > 0 if total == BOOL else neutral, total)


def compiles(function: Any, inputs: tuple[DType, ...], output: DType) -> bool:
    """Whether C gives this loop's bits and faults, so that a kernel may replace it at any time."""
    if any(each.kind == "c" for each in (*inputs, output)):
        return False
    if function is None or function is np.where:
        return True
    row = ROWS.get(function)
    if row is None or row.call or row.cost > 2 or row in _UNLIKE or len(set(inputs)) > 1:
        return False
    if row in (table.MAXIMUM, table.MINIMUM) and not _ties_to_second(function):
        return False
    return row.expression(inputs[0]) is not None


def can_fault(function: Any, inputs: tuple[DType, ...], output: DType) -> bool:
    """Whether a loop may leave a floating-point flag set, which takes a while to read."""
    if function in (None, np.where):
        return output.kind in "fc" and inputs[-1].kind in "fc"
    return output.kind in "fc" or not compiles(function, inputs, output)


@functools.cache
def _ties_to_second(function: Any) -> bool:
    """Which zero NumPy takes depends on the CPU."""
    zeros = np.array([0.0, -0.0] * 33)
    return bool(function(-zeros, zeros).tobytes() == zeros.tobytes())
