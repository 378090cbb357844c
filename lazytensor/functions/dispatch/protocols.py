"""Answers calls of NumPy's own functions on tensors, lazily where we can."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from ...tensor.operands import is_source
from ...tensor.tensor import Tensor
from ...tensor.trees import leaves
from ..elementwise.special import for_scipy
from .fallback import call_numpy
from .forwarding import LAZY_FORMS, Forwarded

form_of = LAZY_FORMS.get


def array_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """`Tensor.__array_ufunc__`."""
    for each in (*args, *kwargs.get("out", ())):
        handler = getattr(type(each), "__array_ufunc__", np.ndarray.__array_ufunc__)
        ours = isinstance(each, Tensor) or is_source(each)
        if handler is not np.ndarray.__array_ufunc__ and not ours:
            return NotImplemented
    if len(kwargs.get("out", ())) == 1:
        (kwargs["out"],) = kwargs["out"]
    if method == "__call__" and (special := for_scipy(ufunc)):
        return special(*args, **kwargs)
    form = getattr(LAZY_FORMS.get(ufunc, Forwarded(ufunc)), method, None)
    return (form or Forwarded(getattr(ufunc, method)))(*args, **kwargs)


def array_function(
    function: Any, types: Collection[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`Tensor.__array_function__`."""
    if not all(issubclass(each, Tensor | np.ndarray) for each in types):
        return NotImplemented
    if Tensor not in map(type, args) and Tensor not in map(type, leaves((args, kwargs))):
        # The tensors are where `call_numpy` can't replace them, so NumPy would ask again.
        function = getattr(function, "_implementation", function)
    if form := form_of(function):
        return form(*args, **kwargs)
    return call_numpy(getattr(function, "_implementation", function), *args, **kwargs)
