"""The statistical functions."""

from .histograms import bincount, histogram
from .missing import (
    nanargmax,
    nanargmin,
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from .moments import average, corrcoef, cov, std, var
from .quantiles import median, nanmedian, nanpercentile, nanquantile, percentile, quantile

__all__ = [
    "average",
    "bincount",
    "corrcoef",
    "cov",
    "histogram",
    "median",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "percentile",
    "quantile",
    "std",
    "var",
]
