"""The functions that sort and search."""

from .ordering import argsort, argwhere, count_nonzero, flatnonzero, nonzero, searchsorted, sort
from .sets import isin, unique, unique_all, unique_counts, unique_inverse, unique_values

__all__ = [
    "argsort",
    "argwhere",
    "count_nonzero",
    "flatnonzero",
    "isin",
    "nonzero",
    "searchsorted",
    "sort",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]
