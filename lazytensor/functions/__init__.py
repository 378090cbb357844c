"""The NumPy-shaped functions, which check their arguments and compose nodes."""

from typing import TYPE_CHECKING

from . import (
    aliasing,
    calculus,
    conversion,
    creation,
    dtypes,
    elementwise,
    evaluation,
    fallback,
    joining,
    manipulation,
    matrices,
    namespace,
    padding,
    products,
    ranges,
    reductions,
    repetition,
    scans,
    sorting,
    statistics,
    taking,
    ufuncs,
)
from . import dispatch as dispatch
from .aliasing import *
from .calculus import *
from .conversion import *
from .creation import *
from .dtypes import *
from .elementwise import *
from .evaluation import *
from .fallback import *
from .joining import *
from .manipulation import *
from .matrices import *
from .namespace import *
from .padding import *
from .products import *
from .ranges import *
from .reductions import *
from .repetition import *
from .scans import *
from .sorting import *
from .statistics import *
from .taking import *
from .ufuncs import *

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
