"""The statistical functions."""

from . import histograms, missing, moments, quantiles
from .histograms import *  # noqa: F403
from .missing import *  # noqa: F403
from .moments import *  # noqa: F403
from .quantiles import *  # noqa: F403

__all__: list[str] = []
__all__ += histograms.__all__
__all__ += missing.__all__
__all__ += moments.__all__
__all__ += quantiles.__all__
