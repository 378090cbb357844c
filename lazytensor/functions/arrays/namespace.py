"""The namespace's dtypes and constants, with the standard's way to ask about them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import (
    bool,
    complex64,
    complex128,
    e,
    float16,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

from ...ops.node import MAX_RANK
from ...runtime import selector
from ...runtime.types import DTYPES, DType
from ...tensor.devices import Device, pin_of
from ...tensor.ndarray import ndarray as ndarray

__all__ = [
    "__array_namespace_info__", "bool", "complex64", "complex128", "e", "float16", "float32",
    "float64", "inf", "int8", "int16", "int32", "int64", "nan", "ndarray", "newaxis", "pi", "uint8",
    "uint16", "uint32", "uint64",
]  # fmt: skip


class __array_namespace_info__:
    """What this array API namespace can do."""

    def capabilities(self) -> dict[str, Any]:
        """The optional features of the standard."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> str:
        """`auto`, which places each evaluation by its size."""
        return "auto"

    def devices(self) -> tuple[str, ...]:
        """`auto`, and every device that a tensor can be pinned to on this machine."""
        found = (each for first in selector.available() for each in selector.devices(first.name))
        return ("auto", *(each.device for each in found))

    def default_dtypes(self, *, device: Device = None) -> dict[str, DType]:
        """The dtypes that Python numbers and indices get."""
        pin_of(device or "auto")
        kinds = {
            "real floating": "f8",
            "complex floating": "c16",
            "integral": "i8",
            "indexing": "i8",
        }
        return {kind: np.dtype(code) for kind, code in kinds.items()}

    def dtypes(self, *, device: Device = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes that a device computes in, of one kind or of all."""
        pin = pin_of(device or "auto")
        platform = selector.named(pin or "host")
        standard = (each for each in DTYPES if each != float16 and platform.supports(each))
        return {each.name: each for each in standard if kind is None or np.isdtype(each, kind)}
