"""Turns whatever a user passes as an array into a node."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.evaluation import vetted
from ..ops import table
from ..ops.leaves import Constant
from ..ops.movement import reshape
from ..ops.node import Op
from ..ops.origin import here, warn
from ..ops.patchwork import Concat
from ..ops.pointwise import Cast, Check, cast
from ..runtime.buffer import Buffer
from ..runtime.types import FLOAT64, DType, as_dtype, is_supported
from . import above
from .handle import Handle
from .intake import borrow, constant, snapshot
from .promotion import NUMBERS, Operand, WeakFloat, apply, can_cast, common_dtype

_LAZY_LIBRARIES = ("h5py", "zarr", "dask")
_DEVICE_LIBRARIES = ("cupy", "pyopencl")


class DTypeError(TypeError):
    """Text, dates, objects or other values that no tensor holds, though NumPy does."""


def held_dtype(dtype: DType) -> DType:
    """The dtype in which a tensor holds values of this one."""
    try:
        return as_dtype(dtype)
    except TypeError as error:
        raise DTypeError(*error.args) from None


def is_ours(dtype: DType) -> bool:
    """Whether a tensor holds this dtype as it is."""
    return dtype.isnative and dtype.metadata is None and is_supported(dtype)


def is_foreign(value: Any) -> bool:
    """Whether a value is an array that a tensor would change the meaning of, or a list with one."""
    kind: Any = type(value)
    if kind is np.ndarray or kind is np.memmap or issubclass(kind, np.generic):
        return not is_ours(value.dtype)
    if kind is list or kind is tuple:
        return not NUMBERS.issuperset(map(type, value)) and any(map(is_foreign, value))
    return _answers_numpy(kind) and not is_source(value) and not _is_on_gpu(value)


@functools.lru_cache(1024)
def _answers_numpy(kind: type) -> bool:
    """Whether NumPy lets a class decide what a call on it gives."""
    hooks = "__array_ufunc__", "__array_function__", "__array_priority__", "__array_wrap__"
    return not issubclass(kind, Handle) and any(hasattr(kind, hook) for hook in hooks)


def _is_on_gpu(value: Any) -> bool:
    return _library(value) in _DEVICE_LIBRARIES or hasattr(value, "__cuda_array_interface__")


def operand(value: Any) -> Operand:
    """A tensor's node, a Python number as it is, or a node for anything else."""
    if type(value) in NUMBERS:
        return value  # type: ignore[no-any-return]
    return value._node if isinstance(value, Handle) else node_of(value)


def node_of(value: Any, dtype: DType | None = None, copy: bool | None = None) -> Op:
    """A node with the values that anything array-like has now, as `asarray` takes them."""
    if isinstance(value, Handle):
        node = value._node
        if type(node) is WeakFloat:
            return Cast(node, node.dtype if dtype is None else dtype)
    elif type(value) is np.ndarray:
        node = _from_array(value, dtype, copy)
    elif type(value) in NUMBERS or isinstance(value, np.generic):
        _refuse_copy(copy, "a scalar")
        if dtype is not None and type(value) in NUMBERS:
            return constant(value, dtype)
        node = _from_array(np.asarray(value), dtype, None)
    elif isinstance(value, list | tuple | range):
        _refuse_copy(copy, "a sequence")
        node = _from_sequence(value, dtype)
    else:
        node = _from_library(value, copy) or _from_array(
            np.asarray(value, copy=False if copy is False else None), dtype, copy
        )
    if dtype is None or dtype == node.dtype:
        return node
    _refuse_copy(copy, f"{node.dtype} values as {dtype}")
    return converted(node, dtype)


def item_of(value: Any, dtype: DType | None) -> Op:
    """The same for an assigned value or an item of a list. A scalar must fit a signed integer."""
    if dtype is None or dtype.kind != "i":
        return node_of(value, dtype)
    if isinstance(value, np.generic):
        return Constant(np.array([value], dtype).reshape(()), here())
    if not (isinstance(value, Handle) and value._scalar) or can_cast(value.dtype, dtype, "safe"):
        return node_of(value, dtype)
    node, limits = node_of(value), np.iinfo(dtype)
    if node.dtype.kind not in "iu":
        node = apply(table.TRUNC, converted(node, FLOAT64))
        node = Check(
            node, apply(table.EQUAL, node, node), ValueError, f"cannot convert NaN to {dtype}"
        )
    fits = apply(
        table.LOGICAL_AND,
        apply(table.GREATER_EQUAL, node, limits.min),
        apply(table.LESS, node, limits.max + 1),
    )
    return cast(
        vetted(Check(node, fits, OverflowError, f"a scalar is out of bounds for {dtype}")), dtype
    )


def converted(node: Op, dtype: DType) -> Op:
    """The node in a dtype that the user asked for, with NumPy's warning if a part is lost."""
    if node.dtype.kind == "c" and dtype.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warn(message, np.exceptions.ComplexWarning)
    return cast(node, dtype)


def is_source(value: Any) -> bool:
    """Whether this is another library's array, which a node can read where it is."""
    return _library(value) in _LAZY_LIBRARIES + _DEVICE_LIBRARIES


def borrowed_if_lazy(value: Any) -> Any:
    """An h5py, Zarr or Dask array as a node that reads it when it must. Anything else as it is."""
    return (_library(value) in _LAZY_LIBRARIES and _from_library(value, False)) or value


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _refuse_copy(copy: bool | None, what: str) -> None:
    if copy is False:
        raise ValueError(f"asarray: copy=False, but {what} can't be taken without a copy")


def _from_array(array: Any, dtype: DType | None, copy: bool | None) -> Op:
    if dtype is not None and copy is not False and not is_supported(array.dtype):
        array = array.astype(dtype)
    held = held_dtype(array.dtype)
    if copy is False:
        return borrow(array)
    return snapshot(array) if array.ndim else Constant(array.astype(held), here())


def _from_library(value: Any, copy: bool | None) -> Op | None:
    if isinstance(value, Op):
        return value
    if isinstance(value, Buffer):
        return borrow(value.numpy())
    if isinstance(value, np.memmap) or _library(value) in _LAZY_LIBRARIES:
        return None if copy else above.sources.lazy_source(value, borrow=copy is False)
    if _is_on_gpu(value):
        return above.exchange.device_source(value, copy)
    return None


def _from_sequence(items: Sequence[Any], dtype: DType | None) -> Op:
    if isinstance(items, range) or not _holds_tensor(items):
        return _from_array(np.array(items, dtype), None, None)
    nodes = [item_of(item, dtype) for item in items]
    shape, common = nodes[0].shape, common_dtype(*nodes)
    if other := next((node for node in nodes if node.shape != shape), None):
        raise ValueError(f"asarray: the sequence mixes shapes {shape} and {other.shape}")
    return Concat([reshape(cast(node, common), (1, *shape)) for node in nodes], 0)


def _holds_tensor(items: Sequence[Any]) -> bool:
    types = set(map(type, items)) - NUMBERS
    if any(issubclass(each, Handle) for each in types):
        return True
    return bool(types) and any(_holds_tensor(i) for i in items if isinstance(i, list | tuple))
