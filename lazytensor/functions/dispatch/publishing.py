"""Makes a public namespace out of lazy forms and NumPy's names."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .forwarding import LAZY_FORMS, as_ufunc, forwarder, numpy_module
from .immediate import unless_hot
from .rules import dispatched


def publish(module: str) -> Callable[[str], Any]:
    """Put a module's lazy forms under the rules, and return its `__getattr__` for NumPy's names.

    `__all__` gains those names. `_defined` keeps the module's own.
    """
    names = vars(sys.modules[module])
    source = numpy_module(module)
    known = vars(np.lib.stride_tricks) | vars(source)
    for name in names["__all__"]:
        lazy, function = names.get(name), known.get(name)
        is_ours = getattr(lazy, "__module__", "").startswith("lazytensor.")
        if is_ours and callable(function) and not inspect.isclass(lazy):
            if function not in LAZY_FORMS:
                LAZY_FORMS[function] = _public(lazy, function, module, name)
            names[name] = LAZY_FORMS[function]
    names["_defined"] = tuple(names["__all__"])
    names["__all__"] = sorted({*names["__all__"], *(n for n in source.__all__ if n[0] != "_")})
    names["__dir__"] = lambda: sorted({*names, *names["__all__"]})
    return forwarder(source.__name__)


def _public(lazy: Any, function: Any, module: str, name: str) -> Any:
    if not inspect.isfunction(lazy) or not lazy.__module__.startswith("lazytensor.functions."):
        return lazy
    public = unless_hot(dispatched(lazy, function), function)
    public.__module__, public.__qualname__ = module, name
    public.__name__ = function.__name__
    summary = inspect.cleandoc(lazy.__doc__ or "")
    public.__doc__ = f"{summary}\n\nFrom NumPy:\n\n{function.__doc__}"
    return as_ufunc(public, function) if isinstance(function, np.ufunc) else public
