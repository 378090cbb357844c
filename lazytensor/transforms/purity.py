"""Which objects and built-in functions have no state that a trace could miss."""

from __future__ import annotations

import enum
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..tensor import trees

VALUES = {type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented)}
_DESCRIPTORS: set[type] = {types.MemberDescriptorType, types.GetSetDescriptorType}
_DESCRIPTORS |= {
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
}
_INERT = VALUES | _DESCRIPTORS | {object, types.CodeType, types.UnionType, types.GenericAlias}
# Nothing that a function computes depends on a change to an instance of these packages' classes.
_FROZEN = {"_abc", "datetime", "decimal", "fractions", "logging", "pathlib", "re", "typing"}
_PURE = {"builtins", "cmath", "collections", "itertools", "math", "ml_dtypes", "numpy", "re"}
_PURE |= {"_abc", "_bisect", "_functools", "_heapq", "_operator", "_struct", "lazytensor"}
_IMPURE = {"input", "breakpoint", "fromfile", "tofile", "dump"}
_IMMUTABLE_TYPE = 1 << 8


def package_of(owner: Any) -> str:
    """The top-level package of a class, of a function, or of a module given its variables."""
    name = owner.get("__name__") if type(owner) is dict else getattr(owner, "__module__", None)
    return str(name).partition(".")[0]


def is_python_class(kind: type) -> bool:
    return not kind.__flags__ & _IMMUTABLE_TYPE


def is_generator(kind: type) -> bool:
    """Whether this is one of NumPy's classes with a random state."""
    random = sys.modules.get("numpy.random")
    kinds = random and (random.Generator, random.RandomState, random.bit_generator.ISeedSequence)
    return bool(random and kinds and issubclass(kind, (*kinds, random.BitGenerator)))


def is_inert(value: Any) -> bool:
    """Whether nothing about a value can change, or it is ours and tells the trace by itself."""
    kind = type(value)
    if kind in _INERT or issubclass(kind, np.dtype | np.ufunc | np.number | np.bool | enum.Enum):
        return True
    if value is sys.stdout or value is sys.stderr:
        return True
    if issubclass(kind, type):
        return not is_python_class(value) or package_of(value) in {"lazytensor", "numpy", *_FROZEN}
    if kind is types.ModuleType:
        return package_of(vars(value)) == "lazytensor"
    if package_of(kind) in {"lazytensor", "ml_dtypes", *_FROZEN}:
        return not hasattr(kind, "__next__")
    if kind.__name__ in ("_ArrayFunctionDispatcher", "cython_function_or_method"):
        return package_of(value) in ("lazytensor", "numpy")
    if kind.__name__ in ("_tuplegetter", "_lru_list_elem"):
        return True
    return issubclass(kind, np.generic) and kind is not np.void


def are_constants(items: Iterable[Any]) -> bool:
    """Whether these are all numbers, text or dtypes, however they nest."""
    leaves = trees.leaves(tuple(items.values() if isinstance(items, dict) else items))
    return all(type(leaf) in VALUES or isinstance(leaf, np.dtype) for leaf in leaves)


def is_pure(function: Any) -> bool:
    """Whether a built-in function touches nothing but its arguments."""
    owner, name = function.__self__, function.__name__
    if owner is None or isinstance(owner, types.ModuleType):
        home = function
    else:
        classes = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
        built_in = (each for each in classes if type(vars(each).get(name)) in _DESCRIPTORS)
        home = next(built_in, object)
    return package_of(home) in _PURE and name not in _IMPURE
