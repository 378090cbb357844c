"""NumPy code as a lazy graph: fused on CPU or GPU, and readable one element at a time."""

from . import ops
from .engine.history import keep_history
from .runtime.buffer import Buffer
from .runtime.counters import stats
from .runtime.errors import CompileError, PlatformError, TraceError
from .runtime.platform import Platform
from .runtime.selector import use_platform
from .runtime.settings import settings
from .tensor.tensor import Tensor

__all__ = [
    "Buffer",
    "CompileError",
    "Platform",
    "PlatformError",
    "Tensor",
    "TraceError",
    "keep_history",
    "ops",
    "settings",
    "stats",
    "use_platform",
]
