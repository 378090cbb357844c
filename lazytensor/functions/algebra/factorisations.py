"""Matrix factorisations and solvers, which the platform's LAPACK computes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.linalg import LinAlgError

from ...engine.evaluation import vetted
from ...ops import table
from ...ops.library import Routine
from ...ops.movement import AxisMap, Mapped, reshape
from ...ops.node import Op
from ...ops.pointwise import cast
from ...runtime.types import DType, Shape, is_half
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike
from ..dispatch.fallback import call_numpy
from ..shapes.matrices import tril, triu
from ..statistics.moments import floating

# Up to this size, a triangular system is not halved.
_SMALL_TRIANGLE = 64


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _cholesky(xp: Any, a: Any) -> Any:
    return xp.linalg.cholesky(a)


def _det(xp: Any, a: Any) -> Any:
    return xp.linalg.det(a)


def _eig(xp: Any, a: Any) -> Any:
    return _general_solver(xp).eig(a)


def _eigvals(xp: Any, a: Any) -> Any:
    return _general_solver(xp).eigvals(a)


def _general_solver(xp: Any) -> Any:
    if xp is not np:
        raise NotImplementedError("only some releases of cuSOLVER have a general eigensolver")
    return np.linalg


def _eigh(xp: Any, a: Any, triangle: str) -> Any:
    return xp.linalg.eigh(a, triangle)


def _eigvalsh(xp: Any, a: Any, triangle: str) -> Any:
    return xp.linalg.eigvalsh(a, triangle)


def _inv(xp: Any, a: Any) -> Any:
    return xp.linalg.inv(a)


def _qr(xp: Any, a: Any, mode: str) -> Any:
    return xp.linalg.qr(a, mode)


def _slogdet(xp: Any, a: Any) -> Any:
    return xp.linalg.slogdet(a)


def _solve(xp: Any, a: Any, b: Any, lower: bool | None) -> Any:
    """A triangular matrix needs no factorising. NumPy has no call for one, so it is halved."""
    # CuPy doesn't broadcast the batches.
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (xp.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    if lower is None or not b.size:
        return xp.linalg.solve(a, b)
    if xp is not np and not batch:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(a, b, lower=lower)
    if (size := a.shape[-1]) <= _SMALL_TRIANGLE:
        # On many columns, a product is several times quicker than LAPACK's substitution.
        return xp.linalg.inv(a) @ b if b.shape[-1] > 2 * size else xp.linalg.solve(a, b)
    halves = slice(size // 2), slice(size // 2, None)
    first, second = halves if lower else halves[::-1]
    x = xp.empty(b.shape, b.dtype)
    x[..., first, :] = _solve(xp, a[..., first, first], b[..., first, :], lower)
    rest = b[..., second, :] - a[..., second, first] @ x[..., first, :]
    x[..., second, :] = _solve(xp, a[..., second, second], rest, lower)
    return x


def _is_lower(node: Op) -> bool | None:
    """Whether a Cholesky factor, or its transpose or conjugate, is lower. `None` for others."""
    lower, swapped = True, [*range(node.ndim - 2), node.ndim - 1, node.ndim - 2]
    while not (isinstance(node, Routine) and node.function is _cholesky):
        if not node.inputs or node.inputs[0].shape != node.shape:
            return None
        if isinstance(node, Mapped) and node.axes == AxisMap.permuting(node.shape, swapped):
            lower = not lower
        elif node.row is not table.CONJ:
            return None
        node = node.inputs[0]
    return lower


def _svd(xp: Any, a: Any, full_matrices: bool) -> Any:
    return xp.linalg.svd(a, full_matrices=full_matrices)


def _svdvals(xp: Any, a: Any) -> Any:
    return xp.linalg.svd(a, compute_uv=False)


# The others can raise `LinAlgError`, which belongs to the call.
_INFALLIBLE = (_det, _qr, _slogdet)


def matrices(name: str, a: ArrayLike, square: bool = False) -> Op:
    """A stack of matrices, in a dtype that LAPACK has."""
    node = node_of(a)
    if node.ndim < 2 or (square and node.shape[-1] != node.shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise LinAlgError(f"{name}: needs {wanted} on the last two axes, not shape {node.shape}")
    return _for_lapack(name, node)


def _for_lapack(name: str, node: Op) -> Op:
    if is_half(node.dtype):
        raise TypeError(f"{name}: {node.dtype} is not supported: convert it to float32")
    return cast(node, floating(node.dtype))


def _real(node: Op) -> DType:
    return np.finfo(node.dtype).dtype


def _single(
    routine: Callable[..., Any], a: Op, shape: Shape, dtype: DType, *options: Hashable
) -> Tensor:
    """A routine's one result, of this shape for each matrix."""
    node = Routine(routine, [a], [2], shape, dtype, options)
    return result(node if routine in _INFALLIBLE else vetted(node))


def _several(
    routine: Callable[..., Any], a: Op, parts: Sequence[tuple[Shape, DType]], *options: Hashable
) -> list[Tensor]:
    """A routine's results, each with its own shape and dtype."""
    nodes = [Routine(routine, [a], [2], *part, options, k) for k, part in enumerate(parts)]
    found = list(map(result, nodes))
    if routine not in _INFALLIBLE:
        vetted(nodes[0])
    return found


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


def as_meant(name: str, a: ArrayLike, hermitian: bool) -> Op:
    """A stack of matrices. Of `hermitian` ones, only the lower triangle is read."""
    node = matrices(name, a, square=hermitian)
    if not hermitian:
        return node
    lower = tril(x := Tensor._of(node), -1)
    return node_of(lower + triu(tril(x.real)) + adjoint(lower))


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` whose `L @ L.mT.conj()` is `a`; if `upper`, the second factor."""
    node = matrices("cholesky", a, square=True)
    if upper:
        return adjoint(cholesky(adjoint(Tensor._of(node)))).copy()
    return _single(_cholesky, node, node.shape[-2:], node.dtype)


def det(a: ArrayLike) -> Tensor:
    """The determinant of each matrix."""
    node = matrices("det", a, square=True)
    return _single(_det, node, (), node.dtype)


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude, which can't overflow."""
    node = matrices("slogdet", a, square=True)
    return SlogdetResult(*_several(_slogdet, node, [((), node.dtype), ((), _real(node))]))


def inv(a: ArrayLike) -> Tensor:
    """The inverse of each matrix."""
    node = matrices("inv", a, square=True)
    return _single(_inv, node, node.shape[-2:], node.dtype)


def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The `x` whose `a @ x` is `b`, which is one vector or a stack of matrices."""
    left, right = matrices("solve", a, square=True), _for_lapack("solve", node_of(b))
    if right.shape[-2:][:1] != left.shape[-1:]:
        raise ValueError(f"solve: shapes {left.shape} and {right.shape} do not align")
    dtype = np.result_type(left.dtype, right.dtype)
    columns = reshape(right, (right.size, 1)) if right.ndim == 1 else right
    found = solution(cast(left, dtype), cast(columns, dtype), _is_lower(left))
    return result(reshape(found, found.shape[:-1]) if right.ndim == 1 else found)


def solution(a: Op, b: Op, lower: Hashable) -> Op:
    """`solve` for matrices of one dtype. `lower` is `None` unless `a` is known to be triangular."""
    return vetted(Routine(_solve, [a, b], [2, 2], b.shape[-2:], b.dtype, (lower,)))


def _triangle(name: str, given: str) -> str:
    if given.upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO is 'L' or 'U', not {given!r}")
    return given.upper()


def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues of Hermitian matrices, with the eigenvectors as columns."""
    node = matrices("eigh", a, square=True)
    parts = [(node.shape[-1:], _real(node)), (node.shape[-2:], node.dtype)]
    return EighResult(*_several(_eigh, node, parts, _triangle("eigh", UPLO)))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    """The rising eigenvalues of Hermitian matrices."""
    node = matrices("eigvalsh", a, square=True)
    return _single(_eigvalsh, node, node.shape[-1:], _real(node), _triangle("eigvalsh", UPLO))


@functools.cache
def _spectra_can_be_real() -> bool:
    """Whether this NumPy gives real eigenvalues a real dtype."""
    return not np.iscomplexobj(np.linalg.eigvals(np.eye(1)))


def _real_if_possible(a: Op, values: Tensor, *others: Tensor) -> list[Tensor]:
    found = [values, *others]
    if a.dtype.kind == "f" and _spectra_can_be_real() and not (values.imag != 0).any():
        return [part.real.copy() for part in found]
    return found


def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues, with the eigenvectors as columns. It evaluates them to choose a dtype."""
    node = matrices("eig", a, square=True)
    dtype = np.result_type(node.dtype, 1j)
    found = _several(_eig, node, [(node.shape[-1:], dtype), (node.shape[-2:], dtype)])
    return EigResult(*_real_if_possible(node, *found))


def eigvals(a: ArrayLike) -> Tensor:
    """The eigenvalues of each matrix. It evaluates them to choose a dtype."""
    node = matrices("eigvals", a, square=True)
    values = _single(_eigvals, node, node.shape[-1:], np.result_type(node.dtype, 1j))
    return _real_if_possible(node, values)[0]


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: str) -> Any: ...
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Orthonormal columns `Q` and an upper triangular `R` whose product is `a`.

    `Q` is square in mode "complete", and left out in mode "r".
    """
    node = matrices("qr", a)
    rows, columns = node.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    if mode == "r":
        return _single(_qr, node, (inner, columns), node.dtype, mode)
    if mode not in ("reduced", "complete"):
        return call_numpy(np.linalg.qr, a, mode)
    parts = [((rows, inner), node.dtype), ((inner, columns), node.dtype)]
    return QRResult(*_several(_qr, node, parts, mode))


@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., compute_uv: Literal[True] = ..., hermitian: bool = ...
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., compute_uv: bool = ..., hermitian: bool = ...
) -> Any: ...
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Orthonormal `U` and `Vh`, and falling singular values `S`, whose `U * S @ Vh` is `a`."""
    node = as_meant("svd", a, hermitian)
    if not compute_uv:
        return svdvals(Tensor._of(node))
    rows, columns = node.shape[-2:]
    count = min(rows, columns)
    left, right = (rows, columns) if full_matrices else (count, count)
    parts = [((rows, left), node.dtype), ((count,), _real(node)), ((right, columns), node.dtype)]
    return SVDResult(*_several(_svd, node, parts, bool(full_matrices)))


def svdvals(x: ArrayLike, /) -> Tensor:
    """The falling singular values of each matrix."""
    node = matrices("svdvals", x)
    return _single(_svdvals, node, (min(node.shape[-2:]),), _real(node))
