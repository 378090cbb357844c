"""Amends DLPack capsules, so that bfloat16 passes through libraries that only know uint16."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
UNSIGNED, BFLOAT = 1, 4

_IS_COPIED = 2
_VERSIONED = b"dltensor_versioned"

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Head(ctypes.Structure):
    """A `DLTensor`, as far as its dtype."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("head", _Head),
    )


def retype(capsule: Any, old: int, new: int) -> bool:
    """If a capsule holds 16-bit elements of one type code, give it another and return true."""
    name = _name(capsule)
    address = _pointer(capsule, name)
    versioned = name == _VERSIONED
    head = _Versioned.from_address(address).head if versioned else _Head.from_address(address)
    if (head.code, head.bits) != (old, 16):
        return False
    head.code = new
    return True


def mark_copied(capsule: Any) -> None:
    """Tell the consumer that the memory is its own, if the capsule's version can say so."""
    if _name(capsule) == _VERSIONED:
        _Versioned.from_address(_pointer(capsule, _VERSIONED)).flags |= _IS_COPIED


@dataclass
class Ready:
    """A producer whose capsule has been made already."""

    capsule: Any
    device: tuple[int, int]

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device
