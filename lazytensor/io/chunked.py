"""The arrays of Zarr, h5py and Dask, which their own libraries read."""

from __future__ import annotations

import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..ops.coordinates import Window, as_key
from ..runtime.types import Array, as_dtype
from ..streaming.storage import Storage
from .holding import READING, TICK_SECONDS, Held, hold, overwritten

# A file this large is likely to be a shard, of which only some chunks are wanted.
_MAPPED_BYTES = 16 << 20


class Chunked(Storage):
    """An array that takes slices with positive steps."""

    def __init__(self, array: Any, chunks: Any, shared: bool = False) -> None:
        chunks = chunks and tuple(max(int(extent), 1) for extent in chunks)
        super().__init__(tuple(map(int, array.shape)), as_dtype(array.dtype), chunks)
        self._array = array
        self._shared = shared

    @property
    def shared(self) -> bool:  # type: ignore[override]
        return self._shared

    def read(self, spans: Window) -> Array:
        return np.asarray(self._array[as_key(spans)], self.dtype)

    def write(self, spans: Window, block: Array) -> None:
        self._array[as_key(spans)] = block


class ZarrArray(Chunked):
    """A Zarr array. Zarr's own handle follows its path, so one on disk is read by descriptor."""

    def __init__(self, array: Any) -> None:
        import zarr

        self._name = str(array.store_path)
        self._folder = None
        if isinstance(array.store, zarr.storage.LocalStore):
            self._folder = hold(os.path.join(array.store.root, array.path))
            store = zarr.storage.MemoryStore(_Chunks(self._folder), read_only=True)
            array = zarr.Array(zarr.AsyncArray(array.metadata, zarr.storage.StorePath(store)))
        super().__init__(array, array.chunks, isinstance(array.store, zarr.storage.FsspecStore))

    @property
    def shared(self) -> bool:  # type: ignore[override]
        return self._folder.is_named if self._folder else self._shared

    def read(self, spans: Window) -> Array:
        with naming_damage(self._name):
            return super().read(spans)


@contextmanager
def naming_damage(name: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, EOFError) as error:
        raise OSError(f"a chunk of {name} is damaged: {error}") from error


class _Chunks:
    """The files of a Zarr folder by key, for as long as they are what they were at the start."""

    def __init__(self, folder: Held) -> None:
        self._folder = folder
        self._start = time.time()
        # Whatever is written from here on bears a later time.
        time.sleep(TICK_SECONDS)

    def __getitem__(self, key: str) -> Any:
        from zarr.buffer.cpu import Buffer

        with self._folder.entered() as (top, folder):
            try:
                with open(os.open(os.path.join(top, key), READING, dir_fd=folder), "rb") as file:
                    self._check(status := os.fstat(file.fileno()))
                    if status.st_size < _MAPPED_BYTES:
                        return Buffer.from_bytes(file.read())
                    return Buffer.from_bytes(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            except FileNotFoundError:
                # An absent chunk means the fill value, unless it has been deleted since.
                while True:
                    key = os.path.dirname(key)
                    with suppress(FileNotFoundError):
                        self._check(os.stat(os.path.join(top, key), dir_fd=folder))
                        raise KeyError(key) from None
                    if not key:
                        raise overwritten(self._folder.path) from None

    def _check(self, status: os.stat_result) -> None:
        if self._start < status.st_mtime <= time.time():
            raise overwritten(self._folder.path)


def refuse_pickles(array: Any) -> None:
    codecs = (*array.filters, *array.compressors)
    if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
        raise ValueError(f"the chunks of {array.store_path} are pickles, which are never loaded")


class Hdf5Dataset(Chunked):
    """An h5py dataset. It doesn't pickle, so another process opens its file again."""

    def __init__(self, dataset: Any) -> None:
        file = dataset.file
        self._name = dataset.name
        # A file that is open for writing may hold values that are not on disk yet.
        shared = file.mode == "r" and file.driver == "sec2" and _still_named(file)
        self._file = Held(file.filename) if shared else None
        super().__init__(dataset, dataset.chunks)

    @property
    def shared(self) -> bool:  # type: ignore[override]
        return self._file is not None and self._file.is_named

    def read(self, spans: Window) -> Array:
        if self._array is not None:
            if not self._array:
                raise OSError(f"the HDF5 file of {self._name} was closed before it was read")
            return super().read(spans)
        import h5py

        assert self._file is not None
        with self._file.opened(), h5py.File(self._file.path, "r") as file:
            return np.asarray(file[self._name][as_key(spans)], self.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": None} if self._file else vars(self)


def _still_named(file: Any) -> bool:
    """Whether an open HDF5 file is still the one that its name leads to."""
    try:
        return os.path.samestat(os.stat(file.filename), os.fstat(file.id.get_vfd_handle()))
    except FileNotFoundError:
        return False
