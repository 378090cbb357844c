"""What the installed NumPy does where its versions differ, found by trying it."""

import warnings

import numpy as np

_INTEGERS, _COLUMNS = np.ones(1, np.int8), np.ones((2, 2), complex).T

SQUARES_BOOLS_NARROWLY = (_INTEGERS.astype(bool) ** 2).dtype == np.int8
"""`** 2` of booleans is `square`, and not `power` as in NumPy 2.3.0."""

ROUND_COPIES = _INTEGERS.round() is not _INTEGERS
"""From 2.4, `round` doesn't give an array of integers back itself."""

ROUND_KEEPS_COMPLEX_ORDER = _COLUMNS.round().flags.f_contiguous

OUTER_IS_WEAK = np.add.outer(1, _INTEGERS).dtype == np.int8
"""From 2.6, a Python number takes the other operand's dtype in `ufunc.outer` too."""

with np.errstate(all="ignore"):
    RECIPROCAL_OF_ZERO = float(np.reciprocal(0j).real)
    """From 2.6 the real part is infinite, and before that NaN."""

    LINSPACE_SPANS_INFINITIES = np.linspace(np.inf, np.inf, 2)[0] == np.inf
    """From 2.6, equal ends are a step of zero apart, infinite or not, and steps are row-major."""

try:
    with warnings.catch_warnings(action="ignore"):
        np.empty(1)[0] = _INTEGERS
    ELEMENT_TAKES_ARRAY = True
    """Before 2.4, `x[i] = array` only warns if the array has one element."""
except ValueError:
    ELEMENT_TAKES_ARRAY = False

with warnings.catch_warnings(record=True, action="always") as _caught, np.errstate(all="ignore"):
    np.empty(0).mean()
    EMPTY_MEAN = str(_caught[0].message)
    """NumPy's warning, which in 2.3 ends with a full stop."""
