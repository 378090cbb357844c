"""Values within nested tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any


def mapped(value: Any, change: Callable[[Any], Any], whole: Container[int] = ()) -> Any:
    """Nested tuples, lists and dicts like these, with each other value changed.

    A list or a dict whose `id` is in `whole` counts as one value.
    """
    kind = type(value)
    if kind is dict and id(value) not in whole:
        return {name: mapped(item, change, whole) for name, item in value.items()}
    if kind is tuple or (kind is list and id(value) not in whole):
        return kind([mapped(item, change, whole) for item in value])
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return value._make([mapped(item, change, whole) for item in value])
    return change(value)


def leaves(value: Any, whole: Container[int] = ()) -> list[Any]:
    """The values that `mapped` changes, in its order."""
    found: list[Any] = []
    mapped(value, found.append, whole)
    return found
