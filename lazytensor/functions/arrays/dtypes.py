"""Functions of dtypes and shapes, which read no element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...runtime.types import DType, is_half, is_supported
from ...tensor import promotion
from ...tensor.promotion import NUMBERS
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, Axes, DTypeLike, axes_of, dtype_named

__all__ = [
    "can_cast",
    "finfo",
    "iinfo",
    "iscomplexobj",
    "isdtype",
    "isrealobj",
    "isscalar",
    "issubdtype",
    "ndim",
    "promote_types",
    "result_type",
    "shape",
    "size",
]


def _dtype(given: Any) -> DType:
    """The dtype of an array, or the one that a name stands for, whether or not tensors hold it."""
    if isinstance(given, Tensor | np.ndarray | np.generic):
        return given.dtype
    return dtype_named(given) if isinstance(given, str) and given == "bfloat16" else np.dtype(given)


def _as_float16(dtype: DTypeLike) -> DTypeLike:
    return np.float16 if "bfloat16" in str(dtype) else dtype


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arrays, dtypes and Python numbers promote to."""
    types = [_promotion_type(each) for each in arrays_and_dtypes]
    if all(isinstance(each, type) or is_supported(each) for each in types):
        return promotion.promote(*types)
    return np.result_type(*(each() if isinstance(each, type) else each for each in types))


def _promotion_type(given: Any) -> Any:
    if isinstance(given, Tensor) and given._scalar:
        return promotion.promotion_type(given._node)
    return promotion.promotion_type(given) if type(given) in NUMBERS else _dtype(given)


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """The smallest dtype to which both can safely be cast."""
    return result_type(_dtype(type1), _dtype(type2))


def can_cast(from_: Any, to: DTypeLike, casting: str = "safe") -> bool:
    """Whether an array or a dtype can be cast to another dtype under one of NumPy's rules."""
    return promotion.can_cast(_dtype(from_), _dtype(to), casting)


def finfo(dtype: Any, /) -> np.finfo[Any]:
    """The limits of a float or complex dtype, or of an array's."""
    found = _dtype(type(dtype) if type(dtype) in NUMBERS else dtype)
    if is_half(found) and found != np.float16:
        import ml_dtypes

        return ml_dtypes.finfo(found)  # type: ignore[no-any-return]
    return np.finfo(found)


def iinfo(dtype: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype(type(dtype) if type(dtype) in NUMBERS else dtype))


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """Whether a dtype is of a kind, such as `"real floating"`, or of any in a tuple of them."""
    kinds = kind if isinstance(kind, tuple) else (kind,)
    return any(
        np.isdtype(_as_float16(dtype), each) if isinstance(each, str) else _is_same(dtype, each)
        for each in kinds
    )


def _is_same(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is another, or of a class in `numpy.dtypes`, in either byte order."""
    other = _dtype(kind.type if isinstance(kind, type(np.dtype)) else kind)
    return bool(other.newbyteorder("=") == _dtype(dtype).newbyteorder("="))


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> bool:
    """Whether a dtype is at or below another in NumPy's hierarchy. Bfloat16 is `floating`."""
    abstract = arg2 in (np.floating, np.inexact, np.number) if isinstance(arg2, type) else False
    return np.issubdtype(_as_float16(arg1) if abstract else arg1, arg2)


def iscomplexobj(x: ArrayLike) -> bool:
    """Whether an array's dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, Tensor) else np.iscomplexobj(x)


def isrealobj(x: ArrayLike) -> bool:
    """Whether an array's dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    """Whether this is a scalar, or a 0-d tensor that stands for one."""
    return element._scalar if isinstance(element, Tensor) else np.isscalar(element)


def shape(a: ArrayLike) -> tuple[int, ...]:
    """The extent of each axis."""
    return a.shape if isinstance(a, Tensor) else np.shape(a)


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    extents = shape(a)
    return math.prod(extents[k] for k in axes_of("size", axis, extents))
