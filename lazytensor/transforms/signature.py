"""Splits the arguments of a jit call into what varies and what selects a recording."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..runtime.types import is_supported
from ..tensor.tensor import Tensor


def flatten(value: Any, static: bool, leaves: list[Any], key: list[Any]) -> None:
    """Add a value's arrays and floats to `leaves`, and all else about it to `key`."""
    kind = type(value)
    if kind is Tensor and not static:
        key += value._shape, value._dtype, value._scalar, value._cell.node.pin
        leaves.append(value)
    elif is_variable(value, static):
        key.append(float if kind is float else (kind, value.shape, value.dtype))
        leaves.append(value)
    elif kind is dict:
        key += dict, tuple(value)
        for item in value.values():
            flatten(item, static, leaves, key)
    elif kind is list or isinstance(value, tuple):
        key += kind, len(value)
        for item in value:
            flatten(item, static, leaves, key)
    else:
        # Equal numbers can differ: 0.0 from -0.0, and 1 from True.
        key += kind, repr(value) if isinstance(value, float | complex | np.inexact) else value


def is_variable(value: Any, static: bool) -> bool:
    kind = type(value)
    if kind is Tensor or kind is np.ndarray:
        if static:
            raise TypeError("jit: an array can't be static: pass a Python number or a tuple")
        return True
    numeric = kind is float or (isinstance(value, np.generic) and is_supported(value.dtype))
    return numeric and not static


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Nested tuples, lists and dicts like these, with each other value changed."""
    kind = type(value)
    if kind is dict:
        return {name: mapped(item, change) for name, item in value.items()}
    if kind is list or isinstance(value, tuple):
        items = [mapped(item, change) for item in value]
        return kind(*items) if hasattr(value, "_fields") else kind(items)
    return change(value)


def filled(value: Any, static: bool, leaves: Iterator[Any]) -> Any:
    """A value with other leaves in place of those that `flatten` finds."""
    return mapped(value, lambda item: next(leaves) if is_variable(item, static) else item)
