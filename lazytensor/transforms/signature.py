"""Splits the arguments of a jit call into what varies and what selects a recording."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..ops.leaves import Constant
from ..ops.node import Op
from ..ops.origin import here
from ..runtime.types import is_supported
from ..tensor import late
from ..tensor.layout import is_reordered, memory_order
from ..tensor.operands import node_of
from ..tensor.tensor import Tensor
from .purity import VALUES, is_inert


def flatten(
    value: Any, static: bool, leaves: list[Any], key: list[Any], seen: dict[int, int]
) -> None:
    """Add a value's arrays and floats to `leaves`, and all else about it to `key`."""
    kind = type(value)
    if kind is Tensor or kind is np.ndarray or kind is dict or kind is list:
        if (place := seen.setdefault(id(value), len(key))) != len(key):
            key.append(place)
            return
        if kind is Tensor and not static and (whole := late.described(value)):
            key += whole
            leaves.append(value)
            return
    if is_variable(value, static):
        if order := _order(value):
            value = value.transpose(order)
            key.append(order)
        key += describe(value)
        leaves.append(value)
    elif kind is dict:
        key += dict, tuple(value)
        for item in value.values():
            flatten(item, static, leaves, key, seen)
    elif kind is list or _is_tuple(kind):
        key += kind, len(value)
        for item in value:
            flatten(item, static, leaves, key, seen)
    else:
        key.append(identity(value))


def containers(value: Any) -> Iterator[Any]:
    """The lists and dicts that `flatten` goes through."""
    kind = type(value)
    if kind is dict or kind is list:
        yield value
    if kind is dict or kind is list or _is_tuple(kind):
        for item in value.values() if kind is dict else value:
            yield from containers(item)


def argument(leaf: Any) -> Op:
    """The node that takes the place of a leaf's parameter."""
    if type(leaf) is Tensor:
        return leaf._node
    return node_of(leaf) if type(leaf) is np.ndarray else Constant(np.array(leaf), here())


def describe(leaf: Any) -> tuple[Any, ...]:
    """All that a trace knows of a leaf."""
    if type(leaf) is Tensor:
        return leaf._shape, leaf._dtype, leaf._scalar, leaf._cell.node.pin
    return (float,) if type(leaf) is float else (type(leaf), leaf.shape, leaf.dtype)


def identity(value: Any) -> tuple[Any, ...]:
    """What is equal for two values only if no program could tell them apart but by `is`."""
    kind = type(value)
    if kind in VALUES or issubclass(kind, np.dtype):
        # Equal numbers can differ: 0.0 from -0.0, and 1 from True.
        return kind, repr(value) if kind is float or kind is complex else value
    if kind is frozenset or _is_tuple(kind):
        return kind, *map(identity, value)
    if kind is slice or kind is types.MethodType:
        parts: Any = ("start", "stop", "step") if kind is slice else ("__func__", "__self__")
    elif getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        parts = getattr(value, "__dict__", None) or kind.__dataclass_fields__
    elif issubclass(kind, np.generic) and is_inert(value):
        return value.dtype, value.tobytes()
    else:
        return kind, id(value)
    return kind, *(identity(getattr(value, name, None)) for name in parts)


def is_variable(value: Any, static: bool) -> bool:
    kind = type(value)
    if kind is Tensor or kind is np.ndarray:
        if static:
            raise TypeError("jit: an array can't be static: pass a Python number or a tuple")
        return is_supported(value.dtype)
    numeric = kind is float or (issubclass(kind, np.generic) and is_supported(value.dtype))
    return numeric and not static


def _is_tuple(kind: type) -> bool:
    return kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def _order(leaf: Any) -> tuple[int, ...]:
    """The axes of an array that is not row-major, slowest first. Its leaf has them so."""
    order = memory_order([leaf], leaf.ndim) if is_reordered(leaf) else []
    return () if order == sorted(order) else tuple(order)


class Copies:
    """Copies of the arguments, with stand-ins in place of the leaves that `flatten` finds."""

    def __init__(self, stand_ins: list[Tensor]) -> None:
        self.originals: dict[int, Any] = {}
        """The arrays, floats, lists and dicts that were given, by the `id` of their copies."""
        self.others: list[Any] = []
        """What the function is given as it is."""
        self._stand_ins = iter(stand_ins)
        self._copies: dict[int, Any] = {}
        self._made: list[tuple[Any, list[Any]]] = []
        """Each copy, with what it held at first."""

    def of(self, value: Any, static: bool) -> Any:
        kind, copy = type(value), self._copies.get(id(value))
        if kind in (Tensor, np.ndarray, dict, list) and copy is not None:
            return copy
        if is_variable(value, static):
            copy = next(self._stand_ins)
            if order := _order(value):
                copy = copy.transpose(np.argsort(order).tolist())
        elif kind is dict:
            self.others += value
            copy = {name: self.of(item, static) for name, item in value.items()}
        elif kind is list:
            copy = [self.of(item, static) for item in value]
        else:
            self.others.append(kind if _is_tuple(kind) else value)
            if not _is_tuple(kind):
                return value
            copy = tuple.__new__(kind, [self.of(item, static) for item in value])
        self._copies[id(value)] = copy
        self.originals[id(copy)] = value
        self._made.append((copy, _contents(copy)))
        return copy

    def updated(self) -> list[Any]:
        """The copies of the lists and dicts that the function has changed."""
        return [
            copy
            for copy, before in self._made
            if list(map(id, _contents(copy))) != list(map(id, before))
        ]


def _contents(value: Any) -> list[Any]:
    if type(value) is dict:
        return [*value, *value.values()]
    return list(value) if type(value) is list else []
