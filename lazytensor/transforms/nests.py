"""Takes apart and puts together the nested arguments and results of `grad` and `vmap`."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..tensor.tensor import Tensor

_VARYING = Tensor, np.ndarray, np.inexact, float, complex


def leaves(nest: Any) -> list[Any]:
    """What nested tuples, lists, dicts and dataclasses hold. `None` holds nothing."""
    return [leaf for leaf, _ in _paired("", nest, None, prefix=True)]


def like(nest: Any, new_leaves: Iterable[Any]) -> Any:
    """The same nest, with other leaves."""
    remaining = iter(new_leaves)
    return mapped(lambda leaf: next(remaining), nest)


def mapped(change: Callable[[Any], Any], nest: Any) -> Any:
    """The same nest, with each leaf changed. A part in which none changes is not copied."""
    if (children := _children(nest)) is None:
        return change(nest)
    changed = {key: mapped(change, child) for key, child in children.items()}
    if all(changed[key] is child for key, child in children.items()):
        return nest
    if isinstance(nest, tuple):
        return getattr(nest, "_make", type(nest))(changed.values())
    twin = copy.copy(nest)
    put = type(twin).__setitem__ if isinstance(twin, list | dict) else object.__setattr__
    for key, child in changed.items():
        put(twin, key, child)
    if getattr(nest, "__dict__", None) is nest:
        twin.__dict__ = twin
    elif hasattr(nest, "__dict__"):
        _drop_stale(twin, nest)
    return twin


def _drop_stale(twin: Any, nest: Any) -> None:
    """Keep out of a copy any other attributes, whose numbers may have come from the old leaves."""
    kind, attributes = type(twin), vars(twin)
    fields, items = getattr(kind, "__dataclass_fields__", ()), _children(twin) or {}
    for name, old in vars(nest).items():
        if name in fields or items.get(name) is old or attributes.get(name) is not old:
            continue
        if isinstance(getattr(kind, name, None), functools.cached_property):
            del attributes[name]
        elif any(isinstance(leaf, _VARYING) for leaf in leaves(old)):
            raise TypeError(
                f"{kind.__name__}.{name} is not a field, so it would not follow the fields that it "
                'came from: make it a property, or a field with metadata={"static": True}'
            )


def matching(what: str, nest: Any, other: Any, prefix: bool = False) -> list[Any]:
    """For each leaf of a nest, what another has in its place. A `prefix` may end early."""
    return [partner for _, partner in _paired(what, nest, other, prefix)]


def _paired(what: str, nest: Any, other: Any, prefix: bool) -> Iterator[tuple[Any, Any]]:
    children, theirs = _children(nest), _children(other)
    if children is None and not (prefix and theirs):
        yield nest, other
        return
    if prefix and (other is None or theirs is None):
        theirs = dict.fromkeys(children or (), other)
    if children is None or theirs is None or children.keys() != theirs.keys():
        raise ValueError(f"{what}: expected {_outline(nest)}, not {_outline(other)}")
    for key, child in children.items():
        yield from _paired(what, child, theirs[key], prefix)


def _children(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple | list) or value is None:
        return dict(enumerate(value or ()))
    if dataclasses.is_dataclass(type(value)):
        fields = [each for each in dataclasses.fields(value) if not each.metadata.get("static")]
        return {each.name: getattr(value, each.name) for each in fields}
    return None


def _outline(value: Any) -> str:
    if (children := _children(value)) is None or value is None:
        return "None" if value is None else "a single value"
    held = f"length {len(children)}" if isinstance(value, tuple | list) else list(children)
    return f"a {type(value).__name__} of {held}"
