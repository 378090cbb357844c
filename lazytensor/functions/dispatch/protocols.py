"""Answers calls of NumPy's own functions on tensors, lazily where we can."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ...tensor.operands import DTypeError, is_source
from ...tensor.tensor import Tensor
from .fallback import call_numpy

_NAMESPACES = {
    "numpy": "lazytensor",
    "numpy.lib.stride_tricks": "lazytensor",
    "numpy.linalg": "lazytensor.linalg",
    "numpy.fft": "lazytensor.fft",
}
# These read and write NumPy's files, which is not what our functions of the same names return.
_FILE_FUNCTIONS = (np.save, np.load)


def _lazy_form(module: str | None, name: str) -> Any:
    if module not in _NAMESPACES:
        return None
    namespace = importlib.import_module(_NAMESPACES[module])
    return getattr(namespace, name) if name in namespace.__all__ else None


def _call(lazy: Any, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call the lazy form, unless there is none, or none that takes these arguments."""
    if lazy is not None:
        try:
            return lazy(*args, **kwargs)
        except TypeError as error:
            if not isinstance(error, DTypeError) and _accepts(lazy, args, kwargs):
                raise
    return call_numpy(function, *args, **kwargs)


def _accepts(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def array_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """`Tensor.__array_ufunc__`."""
    for each in (*args, *kwargs.get("out", ())):
        handler = getattr(type(each), "__array_ufunc__", np.ndarray.__array_ufunc__)
        ours = isinstance(each, Tensor) or is_source(each)
        if handler is not np.ndarray.__array_ufunc__ and not ours:
            return NotImplemented
    if len(kwargs.get("out", ())) == 1:
        (kwargs["out"],) = kwargs["out"]
    name = ufunc.__name__
    lazy = _lazy_form("numpy", name) if getattr(np, name, None) is ufunc else None
    if method == "__call__":
        return _call(lazy, ufunc, args, kwargs)
    return _call(getattr(lazy, method, None), getattr(ufunc, method), args, kwargs)


def array_function(
    function: Any, types: Collection[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`Tensor.__array_function__`."""
    if not all(issubclass(each, Tensor | np.ndarray) for each in types):
        return NotImplemented
    lazy = (
        None if function in _FILE_FUNCTIONS else _lazy_form(function.__module__, function.__name__)
    )
    # The implementation doesn't dispatch again, whatever holds the tensors.
    return _call(lazy, getattr(function, "_implementation", function), args, kwargs)
