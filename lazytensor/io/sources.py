"""Other libraries' lazy arrays as nodes, and tensors as Dask arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.movement import transpose
from ..ops.node import Op
from ..streaming.storage import Source
from .chunked import Chunked, Hdf5Dataset, ZarrArray
from .raw import MappedArray

if TYPE_CHECKING:
    from ..tensor.handle import Handle


def lazy_source(array: Any) -> Op | None:
    """The node that reads a memmap, or an h5py, Zarr or Dask array; `None` for anything else."""
    if isinstance(array, np.memmap):
        return _mapped(array)
    library = type(array).__module__.partition(".")[0], type(array).__name__
    if library == ("zarr", "Array"):
        return Source(ZarrArray(array))
    if library == ("h5py", "Dataset") and array.shape is not None:
        return Source(Hdf5Dataset(array))
    if library == ("dask", "Array"):
        if any(map(math.isnan, array.shape)):
            raise ValueError(
                f"a Dask array of shape {array.shape} has unknown extents: "
                "call its compute_chunk_sizes() first"
            )
        return Source(Chunked(array, array.chunksize))
    return None


def _mapped(array: np.memmap[Any, Any]) -> Op | None:
    # A copy of a memmap, or a result computed from one, has the class but no file.
    if getattr(array, "_mmap", None) is None:
        return None
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    stored = Source(MappedArray(array.transpose(order)))
    return transpose(stored, [order.index(axis) for axis in range(array.ndim)])


def to_dask(tensor: Handle, chunks: Any = None) -> Any:
    """A Dask array whose chunks are the tensor's tiles, or else `chunks` as Dask takes them."""
    from .task_graph import dask_array

    array = dask_array(tensor._node)
    return array if chunks is None else array.rechunk(chunks)
