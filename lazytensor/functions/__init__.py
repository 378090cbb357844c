"""The NumPy-shaped functions, which check their arguments and compose nodes."""

from typing import TYPE_CHECKING

from .algebra import products
from .algebra.products import *
from .arrays import aliasing, conversion, creation, dtypes, evaluation, namespace, ranges
from .arrays.aliasing import *
from .arrays.conversion import *
from .arrays.creation import *
from .arrays.dtypes import *
from .arrays.evaluation import *
from .arrays.namespace import *
from .arrays.ranges import *
from .dispatch import fallback
from .dispatch import protocols as protocols
from .dispatch.fallback import *
from .elementwise import composed as elementwise
from .elementwise import named as ufuncs
from .elementwise.composed import *
from .elementwise.named import *
from .reductions import calculus, scans
from .reductions import totals as reductions
from .reductions.calculus import *
from .reductions.scans import *
from .reductions.totals import *
from .shapes import joining, matrices, padding, repetition, taking
from .shapes import views as manipulation
from .shapes.joining import *
from .shapes.matrices import *
from .shapes.padding import *
from .shapes.repetition import *
from .shapes.taking import *
from .shapes.views import *
from .sorting import names as sorting
from .sorting.names import *
from .statistics import names as statistics
from .statistics.names import *

# Type checkers don't follow a computed list, and without one they take every imported name.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += aliasing.__all__
    __all__ += calculus.__all__
    __all__ += conversion.__all__
    __all__ += creation.__all__
    __all__ += dtypes.__all__
    __all__ += elementwise.__all__
    __all__ += evaluation.__all__
    __all__ += fallback.__all__
    __all__ += joining.__all__
    __all__ += manipulation.__all__
    __all__ += matrices.__all__
    __all__ += namespace.__all__
    __all__ += padding.__all__
    __all__ += products.__all__
    __all__ += ranges.__all__
    __all__ += reductions.__all__
    __all__ += repetition.__all__
    __all__ += scans.__all__
    __all__ += sorting.__all__
    __all__ += statistics.__all__
    __all__ += taking.__all__
    __all__ += ufuncs.__all__
else:

    def __getattr__(name: str) -> list[str]:
        raise AttributeError(name)
