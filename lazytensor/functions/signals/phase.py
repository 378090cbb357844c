"""Takes the jumps out of an angle."""

from __future__ import annotations

import math

import numpy as np

from ...tensor.layout import following
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, axis_of
from ..arrays.creation import asarray
from ..arrays.dtypes import result_type
from ..dispatch.fallback import call_numpy
from ..elementwise.composed import where
from ..reductions.scans import cumsum, diff
from ..shapes.joining import concatenate
from ..shapes.views import sliced

__all__ = ["unwrap"]


def unwrap(
    p: ArrayLike, discont: ArrayLike = None, axis: int = -1, *, period: ArrayLike = math.tau
) -> Tensor:
    """The values, moved by whole periods wherever they jump by `discont`, or half a period."""
    # An array of either goes with the steps before NumPy 2.6, and with the lanes from then on.
    if np.ndim(discont) or np.ndim(period):
        return call_numpy(np.unwrap, p, discont, axis, period=period)  # type: ignore[no-any-return]
    angles = asarray(p)
    steps, axis = diff(angles, axis=axis), axis_of("unwrap", axis, angles.shape)
    dtype = result_type(steps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    shortest = (steps - -half) % period + -half
    # A step of exactly half a period keeps its direction.
    shortest = where((shortest == -half) & (steps > 0) & (2 * half == period), half, shortest)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, shortest - steps)
    rest = sliced(angles, axis, 1, None) + cumsum(jumps, axis)
    joined = concatenate([sliced(angles, axis, 0, 1), rest], axis, dtype=dtype, casting="unsafe")
    return following(Tensor._of(joined._node), angles)
