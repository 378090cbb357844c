"""Special functions under the names of `scipy.special`. They need no SciPy."""

from .functions.elementwise.special import (
    digamma,
    erf,
    erfc,
    erfinv,
    expit,
    gamma,
    gammaln,
    i0,
    logit,
    logsumexp,
    ndtr,
    psi,
    softmax,
    xlogy,
)

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gamma",
    "gammaln",
    "i0",
    "logit",
    "logsumexp",
    "ndtr",
    "psi",
    "softmax",
    "xlogy",
]
