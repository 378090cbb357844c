"""The arrays of Zarr, h5py and Dask, which their own libraries read."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import numpy as np

from ..runtime.types import Array, as_dtype
from ..streaming.storage import Spans, Storage, as_key
from .versions import Version

ZARR_METADATA = ("zarr.json", ".zarray")


class Chunked(Storage):
    """An array that takes slices with positive steps. With a `version`, reads are checked."""

    def __init__(self, array: Any, chunks: Any, version: Version | None = None) -> None:
        chunks = chunks and tuple(max(int(extent), 1) for extent in chunks)
        super().__init__(tuple(map(int, array.shape)), as_dtype(array.dtype), chunks)
        self._array = array
        self._version = version

    def read(self, spans: Spans) -> Array:
        with self._version.unchanged() if self._version else contextlib.nullcontext():
            return np.asarray(self._fetch(spans), self.dtype)

    def _fetch(self, spans: Spans) -> Any:
        return self._array[as_key(spans)]


class ZarrArray(Chunked):
    """A Zarr array. Its handle follows its path, so one on disk is watched for replacement."""

    def __init__(self, array: Any) -> None:
        from zarr.storage import FsspecStore, LocalStore

        codecs = (*array.filters, *array.compressors)
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
            raise ValueError(
                f"the chunks of {array.store_path} are pickles, which are never loaded"
            )
        version = None
        self.shared = isinstance(array.store, FsspecStore | LocalStore)
        if isinstance(array.store, LocalStore):
            folder = os.path.realpath(array.store.root / array.path)
            metadata = ZARR_METADATA[array.metadata.zarr_format == 2]
            version = Version(os.path.join(folder, metadata), folder)
            array = _on_folder(array, folder)
        super().__init__(array, array.chunks, version)

    def _fetch(self, spans: Spans) -> Any:
        try:
            return super()._fetch(spans)
        except (ValueError, RuntimeError, EOFError) as error:
            raise OSError(f"a chunk of {self._array.store_path} is damaged: {error}") from error

    def write(self, spans: Spans, block: Array) -> None:
        self._array[as_key(spans)] = block


def _on_folder(array: Any, folder: str) -> Any:
    """The array under a path that doesn't depend on a process's working directory."""
    import zarr

    return zarr.open_array(folder, mode="r" if array.read_only else "r+")


class Hdf5Dataset(Chunked):
    """An h5py dataset. It doesn't pickle, so another process opens its file again."""

    def __init__(self, dataset: Any) -> None:
        file = dataset.file
        self._name = dataset.name
        # A file that is open for writing may hold values that are not on disk yet.
        self.shared = file.mode == "r" and file.driver == "sec2" and _still_named(file)
        self._file = Version(file.filename) if self.shared else None
        super().__init__(dataset, dataset.chunks)

    def read(self, spans: Spans) -> Array:
        if self._array is not None:
            if not self._array:
                raise OSError(f"the HDF5 file of {self._name} was closed before it was read")
            return super().read(spans)
        import h5py

        assert self._file is not None
        with self._file.unchanged(), h5py.File(self._file.path, "r") as file:
            return np.asarray(file[self._name][as_key(spans)], self.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": None} if self.shared else vars(self)


def _still_named(file: Any) -> bool:
    """Whether an open HDF5 file is still the one that its name leads to."""
    try:
        return os.path.samestat(os.stat(file.filename), os.fstat(file.id.get_vfd_handle()))
    except FileNotFoundError:
        return False
