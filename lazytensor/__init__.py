"""NumPy code as a lazy graph: fused on CPU or GPU, and readable one element at a time."""

import importlib as _importlib
import sys as _sys
from typing import TYPE_CHECKING, Any

from . import fft, linalg, ops, special
from . import functions as _functions
from . import io as _io
from .engine.history import keep_history
from .functions import *
from .functions.arguments import bfloat16_type as _bfloat16_type
from .functions.dispatch.forwarding import Submodules as _Submodules
from .functions.dispatch.publishing import publish as _publish
from .io import *
from .runtime.buffer import Buffer
from .runtime.counters import stats
from .runtime.errors import CompileError, PlatformError, TraceError
from .runtime.platform import Platform
from .runtime.selector import use_platform
from .runtime.settings import settings
from .tensor.tensor import Tensor

if TYPE_CHECKING:
    from . import random
    from .debug import compare_platforms, find_nonfinite, first_difference, plan, profile
    from .transforms.derivatives.custom import checkpoint, custom_vjp, stop_gradient
    from .transforms.derivatives.gradients import grad, hessian, jacobian, jvp, value_and_grad, vjp
    from .transforms.jit import jit
    from .transforms.vmap import vmap

__all__ = [
    "Buffer",
    "CompileError",
    "Platform",
    "PlatformError",
    "Tensor",
    "TraceError",
    "jit",
    "keep_history",
    "ops",
    "settings",
    "stats",
    "use_platform",
]
__all__ += ["fft", "linalg", "random", "special"]
__all__ += vars(_functions)["__all__"]
__all__ += ["compare_platforms", "find_nonfinite", "first_difference", "plan", "profile"]
__all__ += ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp", "vmap"]
__all__ += ["checkpoint", "custom_vjp", "stop_gradient"]
__all__ += _io.__all__

__version__ = "0.2.0"
__array_api_version__ = "2025.12"
_sys.meta_path.insert(0, _Submodules(set(__all__)))
_from_numpy = _publish(__name__)
_LATE = {
    ".transforms.derivatives.custom": ["checkpoint", "custom_vjp", "stop_gradient"],
    ".transforms.derivatives.gradients": [
        "grad",
        "hessian",
        "jacobian",
        "jvp",
        "value_and_grad",
        "vjp",
    ],
    ".transforms.jit": ["jit"],
    ".transforms.vmap": ["vmap"],
}


def _find(name: str) -> Any:
    """The names that are loaded on first use, to keep the import short; then NumPy's."""
    if name not in globals()["_defined"]:
        return _bfloat16_type() if name == "bfloat16" else _from_numpy(name)
    if name == "random":
        return _importlib.import_module(".random", __name__)
    home = next((module for module, names in _LATE.items() if name in names), ".debug")
    found = globals()[name] = getattr(_importlib.import_module(home, __name__), name)
    return found


# mypy can't resolve a module's own `def __getattr__` inside an import cycle.
__getattr__ = _find
