"""The derivatives of the library routines, by name.

A forward rule takes the node, its value, its inputs and their tangents. A result that is fixed
only up to a sign, such as an eigenvector, is differentiated from its own value: another call of
the library might choose otherwise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...functions.algebra import fourier
from ...functions.algebra.composed import diagonal, pinv, trace
from ...functions.algebra.factorisations import adjoint, eig, eigh, inv, solve, svd
from ...functions.arrays.conversion import view
from ...functions.arrays.creation import zeros_like
from ...functions.elementwise.composed import where
from ...functions.shapes.joining import concatenate, stack
from ...functions.shapes.matrices import eye, tril
from ...functions.shapes.padding import pad
from ...functions.shapes.taking import take_along_axis
from ...functions.sorting.ordering import argsort
from ...ops.following import Derived
from ...ops.library import Routine
from ...ops.origin import attributed
from ...runtime.types import Shape
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor

# Below this, a library call costs less than the products that would replace it.
_LEAST_HALF = 96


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
    inverse = pinv(a, node.options[0])
    sideways = adjoint(da) @ (adjoint(inverse) @ x)
    from_residual = adjoint(inverse) @ (adjoint(da) @ (b - a @ x))
    return inverse @ (db - da @ x + from_residual - a @ sideways) + sideways


def _solve(node: Routine, x: Tensor, a: Tensor, b: Tensor, da: Tensor, db: Tensor) -> Tensor:
    return _solved(a, db - da @ x)


def _inv(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    return -(y @ da @ y)


def _det(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    cofactors = Routine(_adjugate, [node_of(a)], [2], a.shape[-2:], a.dtype)
    return (Tensor._of(cofactors).mT * da).sum((-2, -1))


def _adjugate(xp: Any, a: Any) -> Any:
    """The determinant times the inverse, which a singular matrix has too."""
    scale = xp.linalg.det(a)[..., None, None]
    if bool((scale != 0).all()):
        return scale * xp.linalg.inv(a)
    u, s, vh = xp.linalg.svd(a)
    others = xp.where(xp.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    turn = (xp.linalg.det(u) * xp.linalg.det(vh))[..., None, None]
    return turn * ((u * others[..., None, :]) @ vh).conj().swapaxes(-1, -2)


def _of_adjugate(node: Routine, y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    relative = inv(a) @ da
    return trace(relative)[..., None, None] * y - relative @ y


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


def _lower_inverse(a: Tensor) -> Tensor:
    """The inverse of lower triangular matrices, by halves: a fifth of a general one's work."""
    size = a.shape[-1]
    if (half := -(-size // 2)) < _LEAST_HALF:
        return inv(a)
    # The two halves are one batch. Those of an odd size overlap.
    first, last = _lower_inverse(stack([a[..., :half, :half], a[..., -half:, -half:]]))
    last = last[..., size % 2 :, size % 2 :]
    corner = -(last @ a[..., half:, :half] @ first)
    upper = concatenate([first, zeros_like(corner.mT)], -1)
    return concatenate([upper, concatenate([corner, last], -1)], -2)


def _lower_times(lower: Tensor, x: Tensor) -> Tensor:
    """A product with lower triangular matrices, in strips that skip most of their zeros."""
    size = lower.shape[-1]
    height = max(-(-size // 4), 2 * _LEAST_HALF)
    ends = range(height, size + height, height)
    return concatenate([lower[..., k - height : k, :k] @ x[..., :k, :] for k in ends], -2)


def _solved(a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    """`solve`, or that of the transpose. A Cholesky factor's inverse serves its own rule too."""
    if isinstance(source := node_of(a), Routine) and source.name == "cholesky":
        with attributed(Derived(source)):
            inverse = _lower_inverse(a)
        return (inverse.mT if transposed else inverse) @ b
    return solve(a.mT if transposed else a, b)


def _cholesky(node: Routine, factor: Tensor, a: Tensor, da: Tensor) -> Tensor:
    inverse = _lower_inverse(factor)
    relative = _lower_times(inverse, adjoint(_lower_times(inverse, _hermitian(da))))
    return _lower_times(factor, where(_identity(a), relative / 2, tril(relative)))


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
    inverse = _lower_inverse((adjoint(y) @ square if node.part == 0 else y[..., :count]).mT).mT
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
    "cholesky": _cholesky,
    "det": _det,
    "eig": _eig,
    "eigh": _eigh,
    "eigvals": _eig,
    "eigvalsh": _eigh,
    "inv": _inv,
    "lstsq": _lstsq,
    "partition": _partition,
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


def _view(node: Routine, cotangent: Tensor, x: Tensor) -> Tensor:
    """Complex numbers as pairs of reals, or the reverse."""
    if np.finfo(x.dtype).dtype != np.finfo(node.dtype).dtype:
        raise UndefinedError("it reads the bits of one float as another")
    shown: Tensor = view(cotangent.conj().copy(), x.dtype)
    return shown.conj()


TRANSPOSES: dict[str, Callable[[Routine, Tensor, Tensor], Tensor]] = {
    **dict.fromkeys(("fft", "ifft", "rfft", "irfft"), _fourier),
    "solve": lambda node, cotangent, a: _solved(a, cotangent, transposed=True),
    "view": _view,
}
"""For the routines that are linear in their last input: from the cotangent and the first input."""
