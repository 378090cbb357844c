"""Least squares, and the polynomials that it fits."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ...engine.evaluation import vetted
from ...ops.library import Routine
from ...ops.origin import here
from ...ops.pointwise import Check, cast
from ...runtime.errors import TraceError
from ...runtime.types import FLOAT64, INT64
from ...tensor.promotion import promote
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, shape_of
from ..arrays.creation import asarray, ones, zeros
from ..elementwise.named import sqrt
from ..reductions.scans import cumprod
from ..shapes.joining import concatenate
from ..shapes.views import broadcast_to
from ..statistics.moments import squared_magnitude
from .factorisations import inv, matrices

__all__ = ["polyfit", "vander"]


def _lstsq(xp: Any, a: Any, b: Any, rcond: float) -> Any:
    """The solution, the rank and the singular values. The libraries take one matrix at a time."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    # NumPy works in double precision, where the cutoff can tell a rank. CuPy has to be asked.
    wide = (each.astype(np.result_type(each.dtype, FLOAT64), copy=False) for each in (a, b))
    a, b = (xp.broadcast_to(each, batch + each.shape[-2:]) for each in wide)
    solved = [xp.linalg.lstsq(a[at], b[at], rcond) for at in np.ndindex(batch)]
    parts = ([xp.asarray(each[k]) for each in solved] for k in (0, 2, 3))
    return [xp.stack(part).reshape(batch + part[0].shape) for part in parts]


def _is_full(rank: Tensor, count: int) -> bool | None:
    """Whether a rank is this high, unless that can't be known under `jit` or `vmap`."""
    try:
        return bool(rank == count)
    except TraceError:
        return None


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that brings `a @ x` closest to `b`; the sums of the squared residuals, if
    `a` is tall and of full rank; and its rank and singular values.
    """
    given, targets = asarray(a), asarray(b)
    if given.ndim != 2 or targets.ndim not in (1, 2) or len(given) != len(targets):
        raise LinAlgError(f"lstsq: shapes {given.shape} and {targets.shape} do not align")
    columns = targets[:, None] if targets.ndim == 1 else targets
    nodes = matrices("lstsq", given), matrices("lstsq", columns)
    dtype, (rows, count) = promote(*(node.dtype for node in nodes)), given.shape
    inputs, real = [cast(node, dtype) for node in nodes], np.finfo(dtype).dtype
    eps = float(np.finfo(FLOAT64).eps)
    # To LAPACK, a cutoff outside (0, 1) means its unit roundoff.
    cutoff = eps * max(rows, count) if rcond is None else float(rcond if 0 < rcond < 1 else eps / 2)
    parts = (
        ((count, columns.shape[1]), dtype),
        ((), np.dtype(np.int32)),
        ((min(rows, count),), real),
    )
    found = [Routine(_lstsq, inputs, [2, 2], *part, (cutoff,), k) for k, part in enumerate(parts)]
    x, rank, singular = map(result, found)
    vetted(found[0])
    residuals = zeros(0, real)
    if rows > count and (full := _is_full(rank, count)) is not False:
        residuals = squared_magnitude(columns - given @ x).sum(0).astype(real, copy=False)
        if full is None:
            valid = broadcast_to(rank == count, residuals.shape)._node
            message = "lstsq: a matrix that lacks full rank has no residuals, but some were traced"
            residuals = result(Check(residuals._node, valid, LinAlgError, message))
    return x[:, 0] if targets.ndim == 1 else x, residuals, rank, singular


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of `N` powers for each element of a vector, falling to the 0th unless `increasing`."""
    points = asarray(x)
    if points.ndim != 1:
        raise ValueError(f"vander: needs a vector, not shape {points.shape}")
    rows, count = shape_of("vander", (len(points), len(points) if N is None else N))
    column = points.astype(promote(points.dtype, INT64))[:, None]
    higher = cumprod(broadcast_to(column, (rows, max(count - 1, 0))), 1, column.dtype)
    powers = concatenate([ones((rows, min(count, 1)), column.dtype), higher], 1)
    return powers if increasing else powers[:, ::-1].copy()


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: bool | str = False,
) -> Any:
    """The coefficients, highest power first, of the polynomial that is closest to some points.

    With `full` the rest of `lstsq`'s results and `rcond` follow, and with `cov` their covariance.
    """
    points, values, count = asarray(x) + 0.0, asarray(y) + 0.0, int(deg) + 1
    if deg < 0:
        raise ValueError(f"polyfit: the degree must be 0 or more, not {deg}")
    if points.ndim != 1 or not points.size or values.ndim > 2 or values.shape[:1] != points.shape:
        raise TypeError(f"polyfit: x of shape {points.shape} doesn't fit y of shape {values.shape}")
    cutoff: Any = len(points) * np.finfo(points.dtype).eps if rcond is None else rcond
    powers, across = vander(points, count), (..., *[None] * (values.ndim - 1))
    if w is not None:
        if (weights := asarray(w) + 0.0).shape != points.shape:
            raise TypeError(f"polyfit: the weights have shape {weights.shape}, not {points.shape}")
        powers *= weights[:, None]
        values *= weights[across]
    # Columns of one length keep the problem well conditioned.
    scale = sqrt((powers * powers).sum(0))
    powers = powers / scale
    scaled, residuals, rank, singular = lstsq(powers, values, cutoff)
    coefficients = scaled / scale[across]
    if full:
        return (
            coefficients,
            residuals,
            rank,
            singular,
            asarray(cutoff)[()] if rcond is None else rcond,
        )
    if _is_full(rank, count) is False:
        message, origin = "Polyfit may be poorly conditioned", here()
        warnings.warn_explicit(message, np.exceptions.RankWarning, origin.filename, origin.lineno)
    if not cov:
        return coefficients
    if cov != "unscaled" and len(points) <= count:
        raise ValueError("polyfit: scaling the covariance needs more points than coefficients")
    spread = (inv(powers.T @ powers) / (scale[:, None] * scale))[across]
    return coefficients, spread if cov == "unscaled" else spread * (
        residuals / (len(points) - count)
    )
