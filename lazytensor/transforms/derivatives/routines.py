"""The derivatives of the library routines, by name.

A forward rule takes the node, its value, its inputs and their tangents. A result that is fixed
only up to a sign, such as an eigenvector, is differentiated from its own value: another call of
the library might choose otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ...functions.algebra import fourier
from ...functions.algebra.composed import diagonal, pinv, trace
from ...functions.algebra.factorisations import adjoint, eig, eigh, inv, solution, solve, svd
from ...functions.arrays.conversion import view
from ...functions.arrays.creation import asarray, zeros_like
from ...functions.elementwise.composed import where
from ...functions.elementwise.named import maximum, minimum
from ...functions.shapes.joining import concatenate
from ...functions.shapes.matrices import eye, tril
from ...functions.shapes.padding import pad
from ...functions.shapes.taking import take_along_axis
from ...functions.sorting.ordering import argsort
from ...ops.leaves import Constant
from ...ops.library import Routine
from ...runtime.types import Shape
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor

# Below this size, the calls for a matrix's blocks take longer than the work that they skip.
_LEAST_HALVED = 192
# A cutoff of up to this many roundings for each row cuts only singular values that stand for zero.
_NOISE = 8


class UndefinedError(Exception):
    """This result of a routine has no derivative."""


def _sort(node: Routine, y: Tensor, x: Tensor, dx: Tensor) -> Tensor:
    return take_along_axis(dx, argsort(x), -1)


def _partition(node: Routine, y: Tensor, x: Tensor, dx: Tensor) -> Tensor:
    return take_along_axis(_sort(node, y, x, dx), argsort(argsort(y)), -1)


def _lstsq(node: Routine, x: Tensor, a: Tensor, b: Tensor, da: Tensor, db: Tensor) -> Tensor:
    """Golub and Pereyra's formula, which holds while the rank stays the same."""
    if node.part == 2:
        u, _, vh = svd(a, full_matrices=False)
        return (u.conj() * (da @ adjoint(vh))).sum(-2).real
    rtol = asarray(node.options[0])
    inverse, da = pinv(a, rtol), _truncated_change(a, rtol, da)
    sideways = adjoint(da) @ (adjoint(inverse) @ x)
    from_residual = adjoint(inverse) @ (adjoint(da) @ (b - a @ x))
    return inverse @ (db - da @ x + from_residual - a @ sideways) + sideways


def _pinv(node: Routine, y: Tensor, a: Tensor, rtol: Tensor, da: Tensor, _: Tensor) -> Tensor:
    """The same for each column of the identity. It holds though singular values repeat."""
    da = _truncated_change(a, rtol, da)
    if a.shape[-2] < a.shape[-1]:
        return adjoint(_tall_pinv(adjoint(y), adjoint(a), adjoint(da)))
    return _tall_pinv(y, a, da)


def _tall_pinv(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    """No product here is larger than the matrix."""
    change = y @ da
    sideways, from_residual = adjoint(change), y @ adjoint(y) @ adjoint(da)
    return from_residual + (sideways - change - y @ a @ sideways - from_residual @ a) @ y


def _truncated_change(a: Tensor, rtol: Tensor, da: Tensor) -> Tensor:
    """The tangent of a matrix, once its small singular values are cut. They turn the others."""
    noise = _NOISE * max(a.shape[-2:]) * np.finfo(np.float64).eps
    if type(given := rtol._node) is Constant and given.value <= noise:
        return da
    u, s, vh = svd(a, full_matrices=False)
    is_kept, change = s > s[..., :1] * rtol[..., None], adjoint(u) @ da @ adjoint(vh)
    down, across = s[..., :, None], s[..., None, :]
    large, small = maximum(down, across), minimum(down, across)
    is_mixed = is_kept[..., :, None] != is_kept[..., None, :]
    turn = small * (small * change + large * adjoint(change))
    gaps = where(is_mixed, (large - small) * (large + small), 1)
    return da + u @ where(is_mixed, turn / gaps, 0).astype(a.dtype) @ vh


def _solve(node: Routine, x: Tensor, a: Tensor, b: Tensor, da: Tensor, db: Tensor) -> Tensor:
    return _solved(a, db - da @ x, *node.options)


def _solved(a: Tensor, b: Tensor, lower: Hashable) -> Tensor:
    return Tensor._of(solution(node_of(a), node_of(b, a.dtype), lower))


def _inv(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    return -(y @ da @ y)


def _det(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    return (_cofactors(a) * da).sum((-2, -1))


def _cofactors(a: Tensor) -> Tensor:
    return Tensor._of(Routine(_adjugate, [node_of(a)], [2], a.shape[-2:], a.dtype)).mT


def _adjugate(xp: Any, a: Any) -> Any:
    """The determinant times the inverse, which a singular matrix has too."""
    scale = xp.linalg.det(a)[..., None, None]
    if bool((scale != 0).all()):
        return scale * xp.linalg.inv(a)
    u, s, vh = _decomposed(xp, a)
    others = xp.where(xp.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    turn = (xp.linalg.det(u) * xp.linalg.det(vh))[..., None, None]
    return turn * ((u * others[..., None, :]) @ vh).conj().swapaxes(-1, -2)


def _decomposed(xp: Any, a: Any) -> tuple[Any, Any, Any]:
    """The SVD, with NaNs for the values of a matrix that isn't finite, which LAPACK refuses."""
    is_finite = xp.isfinite(a).all(axis=(-2, -1))[..., None]
    u, s, vh = xp.linalg.svd(xp.where(is_finite[..., None], a, 0))
    return u, xp.where(is_finite, s, xp.nan), vh


def _of_adjugate(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    return _adjugate_change(a, da)


def _adjugate_change(a: Tensor, da: Tensor) -> Tensor:
    given = [node_of(a), node_of(da, a.dtype)]
    return Tensor._of(Routine(_adjugate_tangent, given, [2, 2], a.shape[-2:], a.dtype))


def _adjugate_tangent(xp: Any, a: Any, da: Any) -> Any:
    """In the bases of the singular vectors, it takes products of all singular values but two."""
    u, s, vh = _decomposed(xp, a)
    back, forth = (each.conj().swapaxes(-1, -2) for each in (u, vh))
    own, change = xp.eye(s.shape[-1], dtype=bool), back @ da @ forth
    rest, ones = xp.where(own, 1, s[..., None, :]), xp.ones_like(s[..., None])
    before = xp.concatenate([ones, rest[..., :-1]], -1).cumprod(-1)
    after = xp.concatenate([ones, rest[..., :0:-1]], -1).cumprod(-1)[..., ::-1]
    others = xp.where(own, 0, before * after)
    inside = xp.where(own, others @ change.diagonal(0, -2, -1)[..., None], -others * change)
    return (xp.linalg.det(u) * xp.linalg.det(vh))[..., None, None] * (forth @ inside @ back)


def _of_adjugate_tangent(
    node: Routine, y: Tensor, a: Tensor, e: Tensor, da: Tensor, de: Tensor
) -> Tensor:
    """With an inverse, `y` is `turned(inverse @ e, adjugate)`."""

    def turned(relative: Tensor, x: Tensor) -> Tensor:
        return trace(relative)[..., None, None] * x - relative @ x

    inverse = inv(a)
    moved = turned(inverse @ (de - da @ inverse @ e), _cofactors(a).mT)
    return moved + turned(inverse @ e, _adjugate_change(a, da))


def _slogdet(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    if node.part == 0 and a.dtype.kind != "c":
        return 0 * y
    change = (inv(a).mT * da).sum((-2, -1))
    return change.real if node.part else 1j * change.imag * y


def _hermitian(da: Tensor) -> Tensor:
    """A routine that reads one triangle is taken to be a function of Hermitian matrices."""
    return (da + adjoint(da)) / 2


def _identity(like: Tensor) -> Tensor:
    return eye(like.shape[-1], dtype=bool)


def _cholesky(node: Routine, factor: Tensor, a: Tensor, da: Tensor) -> Tensor:
    return _by_halves(factor, da, max(_LEAST_HALVED, a.shape[-1] // 3))


def _by_halves(factor: Tensor, da: Tensor, least: int) -> Tensor:
    """The tangent of each block of a factor in turn, which skips the products with its zeros."""
    if (size := factor.shape[-1]) < least:
        relative = _solved(factor, adjoint(_solved(factor, _hermitian(da), True)), True)
        return factor @ where(_identity(da), relative / 2, tril(relative))
    top, low = slice(size // 2), slice(size // 2, None)
    head, corner = factor[..., top, top], factor[..., low, top]
    first = _by_halves(head, da[..., top, top], least)
    beside = (da[..., top, low] + adjoint(da[..., low, top])) / 2
    across = _solved(head, beside - first @ adjoint(corner), True)
    last = _by_halves(factor[..., low, low], da[..., low, low] - 2 * (corner @ across), least)
    rows = [first, zeros_like(across)], [adjoint(across), last]
    return concatenate([concatenate(row, -1) for row in rows], -2)


def _turned(vectors: Tensor, values: Tensor, change: Tensor) -> Tensor:
    """How eigenvectors move among themselves, given the matrix's change in their basis."""
    own, gaps = _identity(change), values[..., None, :] - values[..., :, None]
    return vectors @ where(own, 0, change / where(own, 1, gaps))


def _eigh(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    values, vectors = eigh(a, *node.options)  # type: ignore[arg-type]
    if node.part == 1:
        return _turned(y, values, adjoint(y) @ _hermitian(da) @ y)
    return (vectors.conj() * (_hermitian(da) @ vectors)).sum(-2).real


def _eig(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    if node.part == 1:
        raise UndefinedError("the eigenvectors of a general matrix have no fixed scale")
    vectors = eig(a).eigenvectors
    return diagonal(solve(vectors, da @ vectors))


def _svd(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    u, s, vh = svd(a, full_matrices=False)
    if node.part in (None, 1):
        return (u.conj() * (da @ adjoint(vh))).sum(-2).real
    if y.shape[-2:] != (vh if node.part else u).shape[-2:]:
        raise UndefinedError("the spare singular vectors are arbitrary: pass full_matrices=False")
    if node.part:
        return adjoint(_left_vectors(adjoint(y), s, adjoint(a), adjoint(da)))
    return _left_vectors(y, s, a, da)


def _left_vectors(u: Tensor, s: Tensor, a: Tensor, da: Tensor) -> Tensor:
    """They are the eigenvectors of `a @ adjoint(a)`. Complex ones take half of the phase."""
    half, squares = da @ (adjoint(a) @ u), s * s
    pushed = half + a @ (adjoint(da) @ u)
    inside = adjoint(u) @ pushed
    du = _turned(u, squares, inside)
    if u.shape[-2] > u.shape[-1]:
        du = du + (pushed - u @ inside) / squares[..., None, :]
    if u.dtype.kind == "c":
        du = du + u * (0.5j * (u.conj() * half).sum(-2).imag / squares)[..., None, :]
    return du


def _qr(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    count = min(a.shape[-2:])
    if y.shape[-1 if node.part == 0 else -2] > count:
        if node.part == 0:
            raise UndefinedError("the spare columns of Q are arbitrary: pass mode='reduced'")
        return _fitted(_qr(node, y[..., :count, :], a, da), y.shape)
    square = a[..., :count]
    r = adjoint(y) @ square if node.part == 0 else y[..., :count]
    inverse = _solved(r, eye(count, dtype=a.dtype), False)
    q = y if node.part == 0 else square @ inverse
    pushed = da[..., :count] @ inverse
    inside = adjoint(q) @ pushed
    turn = tril(inside, -1) - adjoint(tril(inside, -1))
    if a.dtype.kind == "c":
        turn = where(_identity(inside), 1j * inside.imag, turn)
    if node.part == 0:
        return q @ (turn - inside) + pushed
    return tril((adjoint(q) @ da - turn @ y).mT).mT


RULES: dict[str, Callable[..., Tensor]] = {
    "adjugate": _of_adjugate,
    "adjugate_tangent": _of_adjugate_tangent,
    "cholesky": _cholesky,
    "det": _det,
    "eig": _eig,
    "eigh": _eigh,
    "eigvals": _eig,
    "eigvalsh": _eigh,
    "inv": _inv,
    "lstsq": _lstsq,
    "partition": _partition,
    "pinv": _pinv,
    "qr": _qr,
    "slogdet": _slogdet,
    "solve": _solve,
    "sort": _sort,
    "svd": _svd,
    "svdvals": _svd,
}


def _fitted(x: Tensor, shape: Shape) -> Tensor:
    """Cut, or padded with zeros."""
    x = x[tuple(map(slice, shape))]
    widths = [(0, n - have) for n, have in zip(shape, x.shape, strict=True)]
    return x if x.shape == shape else pad(x, widths)


def _fourier(node: Routine, cotangent: Tensor, x: Tensor) -> Tensor:
    """A transform's matrix is symmetric. The real ones are part of a complex one."""
    lengths, norm = node.options
    assert isinstance(lengths, tuple) and isinstance(norm, str | None)
    axes = range(-len(lengths), 0)
    if node.name != "irfft":
        transform = fourier.ifftn if node.name == "ifft" else fourier.fftn
        return _fitted(transform(cotangent, lengths, axes, norm), x.shape)
    opposite = {"ortho": "ortho", "forward": "backward"}.get(norm or "", "forward")
    half = fourier.rfftn(cotangent, lengths, axes, opposite).conj()
    # All but the first and the middle frequency stand for their mirror images too.
    half[..., 1 : (lengths[-1] + 1) // 2] *= 2
    return _fitted(half, x.shape)


def _solve_transposed(node: Routine, cotangent: Tensor, a: Tensor) -> Tensor:
    (lower,) = node.options
    return _solved(a.mT, cotangent, None if lower is None else not lower)


def _view(node: Routine, cotangent: Tensor, x: Tensor) -> Tensor:
    """Complex numbers as pairs of reals, or the reverse."""
    if np.finfo(x.dtype).dtype != np.finfo(node.dtype).dtype:
        raise UndefinedError("it reads the bits of one float as another")
    shown: Tensor = view(cotangent.conj().copy(), x.dtype)
    return shown.conj()


TRANSPOSES: dict[str, Callable[[Routine, Tensor, Tensor], Tensor]] = {
    **dict.fromkeys(("fft", "ifft", "rfft", "irfft"), _fourier),
    "adjugate_tangent": lambda node, cotangent, a: _adjugate_change(a, cotangent.mT).mT,
    "solve": _solve_transposed,
    "view": _view,
}
"""For the routines that are linear in their last input: from the cotangent and the first input."""
