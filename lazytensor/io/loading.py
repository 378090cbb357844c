"""Opens `.npy`, `.npz` and Zarr files as tensors."""

from __future__ import annotations

import math
import os
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..functions import broadcast_to
from ..ops.origin import operation
from ..runtime.types import as_dtype, is_supported
from ..streaming.storage import Source
from ..tensor.tensor import Tensor
from .copying import SMALL_BYTES, copied, has_room
from .holding import hold
from .raw import RawFile
from .sources import lazy_source

_READ_ONLY = ("r", "readonly")
_PRIVATE = (None, "c", "copyonwrite")
_NUMPYS_ERRORS = (TypeError, EOFError, zipfile.BadZipFile, pickle.UnpicklingError)


def open_file(file: Any, mode: Any, options: dict[str, Any]) -> Any:
    """Whatever a file holds, which is told from its contents. `options` are NumPy's."""
    path = None if hasattr(file, "read") else os.fsdecode(file)
    with _blaming(path or repr(file)):
        if path and os.path.isdir(path):
            found = _open_zarr(path, mode)
        elif mode not in _PRIVATE + _READ_ONLY:
            return np.load(file, mode, **options)
        elif (found := _streamed(path, mode, options) if path else None) is None:
            found = _received(np.load(file, **options))
    if mode in _READ_ONLY and type(found) is Tensor:
        return broadcast_to(found, found.shape)
    return found


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Put a file's name on whatever its library finds wrong with its contents."""
    try:
        yield
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        kind = type(error) if type(error) in _NUMPYS_ERRORS else ValueError
        raise kind(f"cannot load {name}: {error}") from error


def _streamed(path: str, mode: Any, options: dict[str, Any]) -> Any:
    """A `.npy` file that is left on disk, unless NumPy should read it at once."""
    if not os.path.isfile(path):
        return None
    npy = np.lib.format
    with open(path, "rb") as file:
        magic = file.read(npy.MAGIC_LEN)
        if not magic.startswith(npy.MAGIC_PREFIX):
            return None
        # Version 3 differs from 2 only in how it spells the fields of records.
        reader = npy.read_array_header_1_0 if magic[-2] == 1 else npy.read_array_header_2_0
        most = 2**32 if options["allow_pickle"] else options["max_header_size"]
        shape, fortran, dtype = reader(file, most)
        offset, size = file.tell(), os.path.getsize(path)
    if min(shape, default=0) < 0:
        raise ValueError(f"its header gives the shape {shape}")
    if not is_supported(dtype):
        return np.load(path, mode, **options) if mode in _READ_ONLY else None
    if size < (needed := offset + math.prod(shape) * dtype.itemsize):
        raise ValueError(
            f"it is truncated: a {as_dtype(dtype)} array of shape {shape} needs {needed} bytes, "
            f"and the file has {size}"
        )
    # NumPy's map would show later changes to the file, so a copy could be silently out of date.
    if mode not in _READ_ONLY and has_room(needed - offset, SMALL_BYTES):
        return None
    stored = RawFile(hold(path), offset, shape[::-1] if fortran else shape, dtype)
    return Tensor._of(Source(stored)).T if fortran else Tensor._of(Source(stored))


def _received(found: Any) -> Any:
    """What NumPy has read, as a tensor if one can hold it."""
    if type(found) is np.lib.npyio.NpzFile:
        found.__class__ = Archive
    if type(found) is not np.ndarray or not is_supported(found.dtype):
        return found
    if found.flags.fnc:
        return _received(found.T).T
    return Tensor._of(copied(np.asarray(found, as_dtype(found.dtype), "C")))


def _open_zarr(path: str, mode: Any) -> Any:
    names = ("zarr.json", ".zarray", ".zgroup")
    if not any(os.path.exists(os.path.join(path, name)) for name in names):
        raise ValueError("unknown format: it is a folder, but holds no Zarr array")
    if mode not in _PRIVATE + _READ_ONLY:
        raise ValueError(f"a Zarr array can't be mapped with mmap_mode={mode!r}: use zarr.open")
    zarr = import_zarr(path)
    opened = zarr.open(path, mode="r")
    if isinstance(opened, zarr.Group):
        raise ValueError(f"it is a Zarr group: add a member's name, from {sorted(opened)}")
    node = lazy_source(opened, mode in _READ_ONLY, SMALL_BYTES)
    return np.asarray(opened) if node is None else Tensor._of(node)


def import_zarr(path: str) -> Any:
    try:
        import zarr
    except ImportError:
        raise ImportError(f"{path} needs the Zarr library: pip install zarr") from None
    return zarr


class Archive(np.lib.npyio.NpzFile):
    """NumPy's mapping of the members of an `.npz` file, with tensors for its arrays."""

    @operation
    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(f"{self!r} has no member {key!r}")
        with _blaming(f"{key!r} from {self!r}"):
            if self.zip is None:
                raise ValueError("it has been closed")
            return _received(super().__getitem__(key))
