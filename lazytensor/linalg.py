"""Linear algebra, as in `numpy.linalg` and the array API. NumPy runs the names that aren't here."""

from numpy.linalg import LinAlgError

from .functions.algebra.composed import (
    cross,
    diagonal,
    matrix_power,
    matrix_rank,
    multi_dot,
    outer,
    pinv,
    trace,
)
from .functions.algebra.factorisations import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from .functions.algebra.fitting import lstsq
from .functions.algebra.norms import matrix_norm, norm, vector_norm
from .functions.algebra.products import matmul, matrix_transpose, tensordot, vecdot
from .functions.dispatch.publishing import publish as _publish

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

__getattr__ = _publish(__name__)
