"""Float sums in NumPy that are about as accurate as pairwise ones, along any axis."""

import numpy as np

from ..runtime.types import Array

# The most terms that are added one after another.
_RUN = 64


def accurate_sum(array: Array, axes: tuple[int, ...]) -> Array:
    """`array.sum(axes, keepdims=True)`. NumPy itself is pairwise only along its innermost loop."""
    if not array.size or (len(axes) == array.ndim and array.flags.c_contiguous):
        total: Array = np.add.reduce(array, axes, keepdims=True)
        return total
    for axis in sorted(axes, key=lambda axis: -abs(array.strides[axis])):
        if array.shape[axis] > _RUN and not _is_innermost(array, axis):
            array = np.moveaxis(_sum_rows(np.moveaxis(array, axis, 0)), 0, axis)
        else:
            array = np.add.reduce(array, axis, keepdims=True)
    return array


def _is_innermost(array: Array, axis: int) -> bool:
    others = (k for k in range(array.ndim) if k != axis and array.shape[k] > 1)
    return all(0 < abs(array.strides[axis]) < abs(array.strides[k]) for k in others)


def _sum_rows(rows: Array) -> Array:
    while len(rows) > _RUN:
        whole = len(rows) - len(rows) % _RUN
        # Summing far-apart rows keeps NumPy's inner loop long when the rows are short.
        partial = np.add.reduce(rows[:whole].reshape(_RUN, -1, *rows.shape[1:]), 0)
        if whole < len(rows):
            partial[0] += np.add.reduce(rows[whole:], 0)
        rows = partial
    total: Array = np.add.reduce(rows, 0, keepdims=True)
    return total
