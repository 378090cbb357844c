"""Opens `.npy`, `.npz` and Zarr files as tensors."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, Self

import numpy as np

from ..ops.node import Op
from ..ops.origin import operation
from ..runtime.types import as_dtype
from ..streaming.storage import Source
from ..tensor.intake import snapshot
from ..tensor.tensor import Tensor
from .chunked import ZARR_METADATA, ZarrArray
from .raw import raw_source

_ZIP_PREFIXES = (b"PK\x03\x04", b"PK\x05\x06")


def open_file(file: str | os.PathLike[str] | IO[bytes]) -> Tensor | Archive:
    """Whatever a file holds, which is told from its contents."""
    if not isinstance(file, str | os.PathLike):
        return _read_now(file, repr(file))
    path = os.fspath(file)
    if os.path.isdir(path):
        return Tensor._of(_open_zarr(path))
    with open(path, "rb") as opened:
        if opened.peek(4).startswith(_ZIP_PREFIXES):
            return _read_now(path, path)
        with _blaming(path):
            return Tensor._of(_open_npy(path, opened))


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Put a file's name on whatever its library finds wrong with its contents."""
    try:
        yield
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        kind = TypeError if type(error) is TypeError else ValueError
        raise kind(f"cannot load {name}: {error}") from error


def _open_npy(path: str, file: Any) -> Op:
    npy = np.lib.format
    if not file.peek(len(npy.MAGIC_PREFIX)).startswith(npy.MAGIC_PREFIX):
        raise ValueError(
            "unknown format: expected .npy, .npz or a Zarr folder (a pickle is never loaded; "
            "pass an h5py dataset to asarray)"
            if os.path.getsize(path)
            else "the file is empty"
        )
    # Version 3 differs from 2 only in how it spells the fields of records.
    old = npy.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded")
    if min(shape, default=0) < 0:
        raise ValueError(f"its header gives the shape {shape}")
    needed, size = file.tell() + math.prod(shape) * dtype.itemsize, os.path.getsize(path)
    if size < needed:
        raise ValueError(
            f"it is truncated: a {as_dtype(dtype)} array of shape {shape} needs {needed} bytes, "
            f"and the file has {size}"
        )
    return raw_source(path, file.tell(), shape, dtype, fortran)


def _open_zarr(path: str) -> Op:
    with _blaming(path):
        names = (*ZARR_METADATA, ".zgroup")
        if not any(os.path.exists(os.path.join(path, name)) for name in names):
            raise ValueError("unknown format: it is a folder, but holds no Zarr array")
        zarr = import_zarr(path)
        opened = zarr.open(path, mode="r")
        if isinstance(opened, zarr.Group):
            raise ValueError(f"it is a Zarr group: add a member's name, from {sorted(opened)}")
        return Source(ZarrArray(opened))


def import_zarr(path: str) -> Any:
    try:
        import zarr
    except ImportError:
        raise ImportError(f"{path} needs the Zarr library: pip install zarr") from None
    return zarr


def _read_now(file: Any, name: str) -> Tensor | Archive:
    with _blaming(name):
        found = np.load(file, allow_pickle=False)
        return (
            Tensor._of(snapshot(found)) if isinstance(found, np.ndarray) else Archive(found, name)
        )


class Archive(Mapping[str, Tensor]):
    """The members of an `.npz` file. It keeps the file open until `close`, as NumPy's does."""

    def __init__(self, members: Any, name: str) -> None:
        self._members = members
        self._name = name
        self.files: list[str] = members.files

    @operation
    def __getitem__(self, key: str) -> Tensor:
        if key not in self._members:
            raise KeyError(f"{self._name} has no member {key!r}, only {self.files}")
        with _blaming(f"{key!r} from {self._name}"):
            if self._members.zip is None:
                raise ValueError("it has been closed")
            return Tensor._of(snapshot(np.asarray(self._members[key])))

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def close(self) -> None:
        """Close the file. Members that have been read stay valid."""
        self._members.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Archive {self._name} with members {self.files}>"
