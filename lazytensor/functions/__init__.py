"""The lazy forms of NumPy's functions, which check their arguments and compose nodes."""

import inspect as _inspect
import typing as _typing

from .algebra.einstein import *
from .algebra.fitting import *
from .algebra.products import *
from .arrays.aliasing import *
from .arrays.conversion import *
from .arrays.creation import *
from .arrays.dtypes import *
from .arrays.evaluation import *
from .arrays.namespace import *
from .arrays.ranges import *
from .dispatch import protocols as protocols
from .dispatch.fallback import *
from .elementwise.composed import *
from .elementwise.named import *
from .elementwise.pairs import *
from .reductions.calculus import *
from .reductions.scans import *
from .reductions.totals import *
from .shapes.editing import *
from .shapes.joining import *
from .shapes.matrices import *
from .shapes.padding import *
from .shapes.repetition import *
from .shapes.taking import *
from .shapes.views import *
from .signals.convolution import *
from .signals.phase import *
from .signals.windows import *
from .sorting.ordering import *
from .sorting.partitions import *
from .sorting.searching import *
from .sorting.sets import *
from .statistics.histograms import *
from .statistics.missing import *
from .statistics.moments import *
from .statistics.quantiles import *

# Type checkers don't follow a computed list, and without one they take every imported name.
if not _typing.TYPE_CHECKING:
    __all__ = [
        name
        for name, value in vars().items()
        if name.startswith("__array") or not (name.startswith("_") or _inspect.ismodule(value))
    ]

# For the methods of a tensor.
from .arrays.conversion import convert as convert
from .arrays.conversion import view as view
from .dispatch.fallback import call_numpy as call_numpy
