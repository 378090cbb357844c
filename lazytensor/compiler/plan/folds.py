"""Which rows of the table kernels can fold with, and from what number."""

import numpy as np

from ...ops import table
from ...runtime.types import DType, kind


def identity(row: table.Elementwise, dtype: DType) -> int | float | None:
    """The number that leaves others unchanged under a row, if kernels can fold with that row."""
    if (number := row.neutral) is None or row.expression(dtype) is None:
        return None
    if kind(dtype) in "fc":
        return number
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if row in (table.MAXIMUM, table.FMAX):
        return low
    return high if row in (table.MINIMUM, table.FMIN) or (number < 0 == low) else int(number)
