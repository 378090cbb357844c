"""Values within nested tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Nested tuples, lists and dicts like these, with each other value changed."""
    kind = type(value)
    if kind is dict:
        return {name: mapped(item, change) for name, item in value.items()}
    if kind is list or kind is tuple:
        return kind([mapped(item, change) for item in value])
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return value._make([mapped(item, change) for item in value])
    return change(value)


def leaves(value: Any) -> list[Any]:
    """The values that `mapped` changes, in its order."""
    found: list[Any] = []
    mapped(value, found.append)
    return found
