"""Derivatives and integrals of sampled functions, and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.types import FLOAT64
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, Axes, axes_of, axis_of
from ..arrays.creation import asarray, zeros_like
from ..dispatch.fallback import call_numpy
from ..shapes.joining import concatenate
from ..shapes.views import sliced
from .scans import diff

__all__ = ["gradient", "polyval", "trapezoid"]


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """Central differences along each axis, with one-sided ones at the ends.

    `varargs` is one spacing, or one for each axis. NumPy computes it for arrays of coordinates.
    """
    if any(np.ndim(spacing) for spacing in varargs):
        return call_numpy(np.gradient, f, *varargs, axis=axis, edge_order=edge_order)
    x = asarray(f)
    axes = axes_of("gradient", axis, x.shape)
    if len(varargs) not in (0, 1, len(axes)):
        raise TypeError(f"gradient: {len(varargs)} spacings don't fit {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order is 1 or 2, not {edge_order}")
    if any(x.shape[k] <= edge_order for k in axes):
        raise ValueError(f"gradient: shape {x.shape} is too small for edge_order={edge_order}")
    x = x.astype(FLOAT64) if x.dtype.kind in "iu" else x
    spacings = (varargs or (1.0,)) * len(axes)
    slopes = [_slope(x, k, step, edge_order) for k, step in zip(axes, spacings, strict=False)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(x: Tensor, axis: int, step: Any, edge_order: int) -> Tensor:
    def at(position: int) -> Tensor:
        return sliced(x, axis, position, position + 1 or None)

    inside = (sliced(x, axis, 2, None) - sliced(x, axis, None, -2)) / (2.0 * step)
    if edge_order == 1:
        first, last = (at(1) - at(0)) / step, (at(-1) - at(-2)) / step
    else:
        first = -1.5 / step * at(0) + 2.0 / step * at(1) + -0.5 / step * at(2)
        last = 0.5 / step * at(-3) + -2.0 / step * at(-2) + 1.5 / step * at(-1)
    return concatenate([first, inside, last], axis, dtype=x.dtype)


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tensor:
    """The integral along an axis by the trapezoidal rule, over points `x` or steps of `dx`."""
    values = asarray(y)
    along = axis_of("trapezoid", axis, values.shape)
    if x is not None:
        points = asarray(x)
        trailing = (None,) * (values.ndim - along - 1)
        dx = diff(points)[(..., *trailing)] if points.ndim == 1 else diff(points, axis=axis)
    pairs = sliced(values, along, 1, None) + sliced(values, along, None, -1)
    areas: Tensor = pairs * dx / 2.0
    return areas.sum(axis)


def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """A polynomial at `x`, by Horner's rule. The coefficients start with the highest power's."""
    if isinstance(x, np.poly1d):
        return call_numpy(np.polyval, p, x)  # type: ignore[no-any-return]
    points, coefficients = asarray(x), asarray(p)
    total = zeros_like(points)
    for k in range(len(coefficients)):
        total = total * points + coefficients[k]
    return total
