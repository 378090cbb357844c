"""`lazytensor.ndarray`: one name for both a tensor's class and NumPy's."""

from __future__ import annotations

import functools
from abc import ABCMeta
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np

from . import above
from .handle import Handle


class _EitherClass(ABCMeta):
    """Answers each question about the class for tensors and for NumPy's arrays alike."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: Any, **options: Any) -> Any:
        if not any(isinstance(base, cls) for base in bases):
            return super().__new__(cls, name, bases, members)
        # A user's subclass is NumPy's through and through.
        real = tuple(np.ndarray if isinstance(base, cls) else base for base in bases)
        return type(name, real, members, **options)

    def __instancecheck__(cls, value: Any) -> bool:
        return not value._scalar if isinstance(value, Handle) else isinstance(value, np.ndarray)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, Handle | np.ndarray)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is np.ndarray or other is above.lt.Tensor

    def __hash__(cls) -> int:
        return hash(np.ndarray)

    def __getattribute__(cls, name: str) -> Any:
        found = super().__getattribute__(name)
        unbound = isinstance(found, MethodDescriptorType | WrapperDescriptorType)
        # NumPy tells that a class overrides one of its protocols by the method's identity.
        if not unbound or name.startswith("__array"):
            return found

        @functools.wraps(found)
        def method(array: Any, /, *args: Any, **kwargs: Any) -> Any:
            if isinstance(array, Handle):
                return getattr(array, name)(*args, **kwargs)
            return found(array, *args, **kwargs)

        return method


class ndarray(np.ndarray[Any, Any], metaclass=_EitherClass):
    """The class of every array, lazy or NumPy's. Calling it allocates a tensor."""

    __module__ = "lazytensor"

    def __new__(
        cls,
        shape: Any,
        dtype: Any = None,
        buffer: Any = None,
        offset: int = 0,
        strides: Any = None,
        order: Any = None,
    ) -> Any:
        if cls is ndarray and buffer is None and strides is None:
            return above.lt.empty(shape, dtype, order or "C")
        real: Any = np.ndarray if cls is ndarray else cls
        buffer = buffer._lend() if isinstance(buffer, Handle) else buffer
        return np.ndarray.__new__(real, shape, dtype, buffer, offset, strides, order)

    # Instances come only from `view(ndarray)` on NumPy's array, which asks for a plain one.

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
