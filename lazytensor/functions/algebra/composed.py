"""The functions of `linalg` that are composed from products and factorisations."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ...engine.evaluation import vetted
from ...ops.library import Routine
from ...ops.node import Op
from ...runtime.types import FLOAT64
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, DTypeLike, deliver
from ..arrays.creation import asarray
from ..elementwise.named import multiply
from ..shapes.matrices import eye
from ..shapes.views import broadcast_to
from ..statistics.moments import floating
from . import products
from .factorisations import as_meant, inv, svd

_PINV_RTOL = 1e-15


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """Cross products of vectors of three components, which lie along `axis`."""
    a, b = asarray(x1), asarray(x2)
    if a.shape[axis] != 3 or b.shape[axis] != 3:
        raise ValueError(f"cross: needs length 3 on axis {axis} of {a.shape} and {b.shape}")
    return products.cross(a, b, axis=axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """A diagonal of each matrix on the last two axes."""
    return asarray(x).diagonal(offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Tensor:
    """The sum of a diagonal of each matrix on the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The outer product of two vectors."""
    a, b = asarray(x1), asarray(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: needs two vectors, not shapes {a.shape} and {b.shape}")
    return products.outer(a, b)


def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """Each matrix multiplied by itself `n` times. A negative `n` inverts it first."""
    base, n = asarray(a), operator.index(n)
    if base.ndim < 2 or base.shape[-1] != base.shape[-2]:
        raise LinAlgError(f"matrix_power: needs square matrices, not shape {base.shape}")
    if not n:
        identity = eye(base.shape[-1], dtype=base.dtype, device=base.device)
        return broadcast_to(identity, base.shape).copy()
    if n == 1 and isinstance(a, np.ndarray):
        return a  # type: ignore[return-value]
    power = base = inv(base) if n < 0 else base
    for digit in f"{abs(n):b}"[1:]:
        power = power @ power
        if digit == "1":
            power = power @ base
    return power


def multi_dot(arrays: Sequence[ArrayLike], *, out: Any = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest grouping. Its ends may be vectors."""
    chain = [asarray(each) for each in arrays]
    if len(chain) < 2:
        raise ValueError("multi_dot: needs at least two arrays")
    if len(chain) == 2:
        return products.dot(chain[0], chain[1], out)
    first, *middle, last = chain
    if not {first.ndim, last.ndim} <= {1, 2} or any(each.ndim != 2 for each in middle):
        raise LinAlgError(f"multi_dot: needs matrices, not shapes {[x.shape for x in chain]}")
    extents = [math.prod(first.shape[:-1]), *map(len, chain[1:]), math.prod(last.shape[1:])]
    # For each run of the chain, its least cost and the place to split it at.
    best = {(k, k + 1): (0, k) for k in range(len(chain))}
    for count in range(2, len(chain) + 1):
        for i, j in zip(range(len(chain)), range(count, len(extents)), strict=False):
            outer = extents[i] * extents[j]
            costs = (
                (best[i, k][0] + best[k, j][0] + outer * extents[k], k) for k in range(i + 1, j)
            )
            best[i, j] = min(costs)

    def product(i: int, j: int) -> Tensor:
        k = best[i, j][1]
        return chain[i] if k == i else products.matmul(product(i, k), product(k, j))

    return deliver("multi_dot", product(0, len(chain))._node, out)


def _tolerance(rtol: ArrayLike, x: Op) -> ArrayLike:
    """The part of the largest singular value up to which one counts as zero."""
    if rtol is None:
        return max(x.shape[-2:]) * float(np.finfo(floating(x.dtype)).eps)
    return rtol


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike = None,
) -> Tensor:
    """How many singular values of each matrix are above `tol`, or `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give tol or rtol, not both")
    x = asarray(A)
    if x.ndim < 2:
        return x.any().astype(np.int64)
    values: Tensor = svd(x, compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = multiply(values.max(-1, initial=0), _tolerance(rtol, x._node))
    return (values > asarray(tol)[..., None]).sum(-1)


def pinv(
    a: ArrayLike,
    rcond: ArrayLike = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike = _PINV_RTOL,
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` or `rtol` times the largest count as 0.

    `rtol=None` is the array API's cutoff: the longer side, times the dtype's epsilon.
    """
    if rcond is not None and rtol is not _PINV_RTOL:
        raise ValueError("pinv: give rcond or rtol, not both")
    node = as_meant("pinv", a, hermitian)
    inputs = node, node_of(_tolerance(rtol if rcond is None else rcond, node), FLOAT64)
    return result(vetted(Routine(_pinv, inputs, [2, 0], node.shape[-2:][::-1], node.dtype)))


def _pinv(xp: Any, a: Any, rtol: Any) -> Any:
    u, values, vh = xp.linalg.svd(a, full_matrices=False)
    inverted = 1 / xp.where(values > values[..., :1] * rtol[..., None], values, xp.inf)
    return ((u * inverted[..., None, :]) @ vh).conj().swapaxes(-1, -2)
