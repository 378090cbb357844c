"""The dtypes that tensors can hold."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BOOL: DType = np.dtype(np.bool)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_CODES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
DTYPES: tuple[DType, ...] = tuple(np.dtype(code) for code in _CODES)
_CANONICAL = {spelling: dtype for dtype in DTYPES for spelling in (dtype, dtype.newbyteorder())}


def is_supported(dtype: DType) -> bool:
    """Whether a tensor can hold this dtype, in either byte order."""
    return dtype in _CANONICAL or dtype.name == "bfloat16"


def as_dtype(spec: Any) -> DType:
    """The native-order dtype that `spec` names, or a `TypeError` if no tensor can hold it."""
    dtype: DType = np.dtype(spec)
    if not is_supported(dtype):
        raise TypeError(
            f"dtype {dtype} is not supported: a tensor holds bool, integers, "
            "float16, bfloat16, float32, float64, complex64 or complex128"
        )
    return _CANONICAL.get(dtype, dtype)


def kind(dtype: DType) -> str:
    """NumPy's `dtype.kind`, except that bfloat16 counts as a float."""
    code = dtype.kind
    return "f" if code == "V" and dtype.names is None else code


def is_half(dtype: DType) -> bool:
    """Whether this is a 16-bit float, which is computed as float32, then rounded."""
    return dtype.itemsize == 2 and kind(dtype) == "f"


def unrounded(dtype: DType) -> DType:
    """The dtype in which values of this one are computed."""
    return FLOAT32 if is_half(dtype) else dtype
