"""Which rows of the table kernels can fold with, and from what number."""

import numpy as np

from ...ops import table
from ...runtime.types import DType, kind

_IDENTITIES = {
    **dict.fromkeys((table.ADD, table.LOGICAL_OR, table.LOGICAL_XOR), 0.0),
    **dict.fromkeys((table.BITWISE_OR, table.BITWISE_XOR), 0.0),
    **dict.fromkeys((table.MULTIPLY, table.LOGICAL_AND), 1.0),
    **dict.fromkeys((table.FMAX, table.FMIN), np.nan),
    table.BITWISE_AND: -1.0,
    table.MAXIMUM: -np.inf,
    table.MINIMUM: np.inf,
}


def identity(row: table.Elementwise, dtype: DType) -> int | float | None:
    """The number that leaves others unchanged under a row, if kernels can fold with that row."""
    if row not in _IDENTITIES or row.expression(dtype) is None:
        return None
    number = _IDENTITIES[row]
    if kind(dtype) in "fc":
        return number
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if row in (table.MAXIMUM, table.FMAX):
        return low
    return high if row in (table.MINIMUM, table.FMIN) or (number < 0 == low) else int(number)
