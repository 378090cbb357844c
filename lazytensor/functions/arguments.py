"""Checks the arguments that many functions share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..ops.node import Op
from ..runtime.types import DType, Shape, as_dtype
from ..tensor.operands import DTypeError, is_ours
from ..tensor.tensor import Tensor, result
from ..tensor.writes import write_output

ArrayLike: TypeAlias = Any
"""A tensor, a NumPy array, a number, or nested sequences of those."""
DTypeLike: TypeAlias = Any
ShapeLike: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None


def dtype_of(spec: DTypeLike) -> DType | None:
    """The dtype that an optional argument names."""
    return None if spec is None else dtype_named(spec)


def dtype_named(spec: DTypeLike) -> DType:
    """The dtype that an argument names."""
    if isinstance(spec, str) and spec == "bfloat16":
        spec = bfloat16_type()
    dtype = np.dtype(spec)
    if not is_ours(dtype):
        raise DTypeError(f"a tensor can't hold values of dtype {dtype}")
    return as_dtype(dtype)


def bfloat16_type() -> Any:
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError("bfloat16 needs ml_dtypes: pip install ml_dtypes") from None
    return ml_dtypes.bfloat16


def integers(name: str, given: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    if type(given) is int:
        return (given,)
    try:
        several = isinstance(given, tuple | list | range) or np.ndim(given)
        return tuple(map(operator.index, given if several else (given,)))
    except TypeError as error:
        if type(error) is not TypeError:
            raise
        raise TypeError(f"{name}: expected an integer or integers, not {given!r}") from None


def shape_of(name: str, given: ShapeLike) -> Shape:
    """A checked shape."""
    shape = integers(name, given)
    if any(extent < 0 for extent in shape):
        raise ValueError(f"{name}: shape {shape} has a negative dimension")
    return shape


def axis_of(name: str, axis: Any, shape: Shape) -> int:
    """One checked axis, counted from the first."""
    try:
        return normalize_axis_index(operator.index(axis), len(shape))
    except np.exceptions.AxisError:
        raise np.exceptions.AxisError(axis, len(shape), f"{name} of shape {shape}") from None
    except TypeError:
        raise TypeError(f"{name}: an axis is an integer, not {axis!r}") from None


def axes_of(name: str, axes: Axes, shape: Shape) -> tuple[int, ...]:
    """Distinct checked axes, in the order given. `None` is all of them."""
    if axes is None:
        return tuple(range(len(shape)))
    found = tuple([axis_of(name, axis, shape) for axis in integers(name, axes)])
    if len(set(found)) < len(found):
        raise ValueError(f"{name}: repeated axis in {axes}")
    return found


def deliver(name: str, node: Op, out: Any, casting: str = "same_kind") -> Tensor:
    """A new tensor for a result, or `out` once the result has been written into it."""
    if out is None:
        return result(node)
    if getattr(out, "shape", node.shape) != node.shape:
        raise ValueError(f"{name}: the result has shape {node.shape}, but out has {out.shape}")
    write_output(name, out, node, casting)
    return out  # type: ignore[no-any-return]
