"""Uniform integers in a range, from lazy random words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.random import HALF_WORD, high_product
from ...runtime.types import UINT64, DType
from ...tensor.tensor import Tensor
from ..elementwise.composed import where
from ..guards import checked


def between(draw: Callable[[], Tensor], low: Any, high: Any, dtype: DType, endpoint: bool) -> Any:
    """Integers from `low` to `high`, which are `whole`. Each call of `draw` gives new words."""
    first, count = _interval(low, high, dtype, endpoint)
    word = draw()
    # A word is a fraction of `count`, with a bias of count / 2**64. Long ranges take two.
    if dtype.itemsize <= 4 or (isinstance(count, np.uint64) and 0 < count <= 2**32):
        offset = ((word >> 32) * count + ((word & HALF_WORD) * count >> 32)) >> 32
    else:
        fraction = word * count
        offset = high_product(word, count) + (fraction + high_product(draw(), count) < fraction)
        offset = where(count == 0, word, offset)
    return (offset + first).astype(dtype)


def whole(bound: Any) -> Any:
    """A bound as integers. A single one on the host is Python's, which has room for 2**64."""
    values = bound if isinstance(bound, Tensor) else np.asarray(bound)
    if isinstance(values, np.ndarray) and not values.ndim:
        return int(values)
    return values if values.dtype.kind in "iu" else values.astype(np.int64)


def _interval(low: Any, high: Any, dtype: DType, endpoint: bool) -> tuple[Any, Any]:
    """The first integer of a range and how many it holds, both modulo 2**64."""
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    first, last = (
        np.uint64(bound % 2**64) if isinstance(bound, int) else bound.astype(UINT64)
        for bound in (low, high)
    )
    with np.errstate(over="ignore"):
        count = last - first + np.uint64(endpoint)
    fits = (low >= least) & (high <= most + (not endpoint))
    count = checked(count, fits, ValueError, f"integers: the range is out of bounds for {dtype}")
    ordered = low <= high if endpoint else low < high
    return first, checked(count, ordered, ValueError, "integers: there are none from low to high")
