"""Splits the arguments of a jit call into what varies and what selects a recording.

The build compiles this module if it can.
"""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..ops.leaves import Constant
from ..ops.node import Op
from ..ops.origin import here
from ..runtime.types import is_supported
from ..tensor.fields import Core
from ..tensor.layout import is_reordered, memory_order
from ..tensor.operands import node_of
from ..tensor.tensor import Tensor
from .purity import VALUES, is_inert

# Cython would take this builtin exactly, and signature.pxd gives a C type in its place.
Flag = bool

_Tensor, _ndarray = Tensor, np.ndarray


def signature_of(args: Any, kwargs: Any, static: Any, warns: Any, leaves: list[Any]) -> Any:
    """Add a call's arrays and floats to `leaves`, and give all else about it as one key."""
    key: list[Any] = [len(args), warns, *kwargs]
    seen: dict[int, int] = {}
    for position, value in enumerate(args):
        _flatten(value, position in static, leaves, key, seen)
    for name, value in kwargs.items():
        _flatten(value, name in static, leaves, key, seen)
    return tuple(key)


def _flatten(value: Any, static: Flag, leaves: list[Any], key: list[Any], seen: Any) -> None:
    kind = type(value)
    if kind is _Tensor or kind is _ndarray or kind is dict or kind is list:
        place = seen.setdefault(id(value), len(key))
        if place != len(key):
            key.append(place)
            return
        if kind is _Tensor and not static:
            tensor: Core = value
            fields = tensor._settled()
            if not fields[1]:
                key += fields[2], fields[3], fields[4], (fields[0].bare or fields[0].node).pin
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
            _flatten(item, static, leaves, key, seen)
    elif kind is list or _is_tuple(kind):
        key += kind, len(value)
        for item in value:
            _flatten(item, static, leaves, key, seen)
    else:
        key.append(identity(value))


def containers(value: Any) -> Iterator[Any]:
    """The lists and dicts that `signature_of` goes through."""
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


def is_variable(value: Any, static: Flag) -> bool:
    kind = type(value)
    if kind is Tensor or kind is np.ndarray:
        if static:
            raise TypeError("jit: an array can't be static: pass a Python number or a tuple")
        return is_supported(value.dtype)
    numeric = kind is float or (issubclass(kind, np.generic) and is_supported(value.dtype))
    return numeric and not static


def _is_tuple(kind: Any) -> bool:
    return kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def _order(leaf: Any) -> tuple[int, ...]:
    """The axes of an array that is not row-major, slowest first. Its leaf has them so."""
    order = memory_order([leaf], leaf.ndim) if is_reordered(leaf) else []
    return () if order == sorted(order) else tuple(order)


class Copies:
    """Copies of the arguments, with stand-ins in place of the leaves that `signature_of` finds."""

    def __init__(self, stand_ins: list[Tensor]) -> None:
        self.originals: dict[int, Any] = {}
        """The arrays, floats, lists and dicts that were given, by the `id` of their copies."""
        self.others: list[Any] = []
        """What the function is given as it is."""
        self._stand_ins = iter(stand_ins)
        self._copies: dict[int, Any] = {}
        self._made: list[tuple[Any, list[Any]]] = []
        """Each copy, with what it held at first."""

    def of(self, value: Any, static: Flag) -> Any:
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
