"""Other libraries' lazy arrays as nodes, and tensors as Dask arrays."""

from __future__ import annotations

import math
import os
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.movement import transpose
from ..ops.node import Op
from ..runtime.types import as_dtype, is_supported
from ..streaming.storage import Source
from .chunked import Chunked, Hdf5Dataset, ZarrArray, naming_damage, refuse_pickles
from .copying import SMALL_BYTES, copied, has_room
from .holding import hold
from .raw import MappedArray

if TYPE_CHECKING:
    from ..tensor.handle import Handle

_STORAGES: dict[tuple[str, str], Any] = {
    ("zarr", "Array"): ZarrArray,
    ("h5py", "Dataset"): Hdf5Dataset,
    ("dask", "Array"): lambda array: Chunked(array, array.chunksize),
}


def lazy_source(array: Any, borrow: bool, most: float = math.inf) -> Op | None:
    """The node for a memmap, or an h5py, Zarr or Dask array; `None` for anything else.

    It is read at once, unless it is to be borrowed, is past `most` bytes or is too large to copy.
    """
    library = type(array).__module__.partition(".")[0], type(array).__name__
    # A copy of a memmap, or a result computed from one, has the class but no file.
    mapped = isinstance(array, np.memmap) and getattr(array, "_mmap", None) is not None
    known = mapped or (library in _STORAGES and array.shape is not None)
    if library == ("zarr", "Array"):
        refuse_pickles(array)
    if not (known and is_supported(array.dtype)):
        return None
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            f"a Dask array of shape {array.shape} has unknown extents: "
            "call its compute_chunk_sizes() first"
        )
    if mapped and array.mode == "r":
        most = SMALL_BYTES
    if not borrow and has_room(math.prod(array.shape) * array.dtype.itemsize, most):
        with naming_damage(array.store_path) if library[0] == "zarr" else nullcontext():
            return copied(np.array(array, as_dtype(array.dtype), order="C"))
    if not mapped:
        return Source(_STORAGES[library](array))
    named = not borrow and array.filename and os.path.exists(array.filename)
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    stored = Source(MappedArray(array.transpose(order), hold(array.filename) if named else None))
    return transpose(stored, [order.index(axis) for axis in range(array.ndim)])


def to_dask(tensor: Handle, chunks: Any = None) -> Any:
    """A Dask array whose chunks are the tensor's tiles, or else `chunks` as Dask takes them."""
    from .task_graph import dask_array

    array = dask_array(tensor._node)
    return array if chunks is None else array.rechunk(chunks)
