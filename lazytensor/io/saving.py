"""Streams a tensor into a new `.npy` file or Zarr array, which then takes the target's place."""

from __future__ import annotations

import errno
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..engine.evaluation import choose_target
from ..engine.tiling import is_cluster
from ..functions import asarray
from ..ops.coordinates import whole
from ..ops.node import Op, graph_lock
from ..runtime.interrupts import uninterrupted
from ..runtime.memory import format_bytes
from ..runtime.types import Shape
from ..streaming.schedule import Schedule
from ..streaming.storage import Source, Storage
from ..streaming.sweeping import run_schedule
from ..streaming.tiled import budget_for
from ..tensor.operands import DTypeError
from ..tensor.tensor import Tensor
from .chunked import Chunked
from .copying import has_room
from .holding import Held, discard
from .loading import import_zarr
from .raw import RawFile


def save_array(file: Any, value: Any, allow_pickle: bool) -> None:
    """Write an array in the format that the file's name asks for."""
    path = None if hasattr(file, "write") else os.fsdecode(file)
    is_zarr = path is not None and os.path.normpath(path).endswith(".zarr")
    array = _as_array(value, is_zarr)
    if array.dtype.name == "bfloat16":
        raise TypeError(
            f"cannot save {file}: neither .npy nor Zarr can hold bfloat16. Use astype(float32)"
        )
    if path is None:
        return np.save(file, _in_memory(array), allow_pickle)
    if is_zarr and not threading.main_thread().is_alive():
        return _save_elsewhere(path, array)
    with _replacing(_checked(path, is_zarr), array.nbytes) as new:
        if is_zarr and type(array) is not Tensor:
            import_zarr(path).create_array(new, data=array)
        elif is_zarr:
            _stream(array, functools.partial(_create_zarr, new))
        elif type(array) is Tensor and not _is_kept(array):
            fortran = _is_fortran(array)
            _stream(array.T if fortran else array, functools.partial(_create_npy, new, fortran))
        else:
            with open(new, "wb") as opened:
                np.save(opened, _in_memory(array), allow_pickle)


def _save_elsewhere(path: str, array: Any) -> None:
    """Zarr needs a pool of threads, which an interpreter that is shutting down refuses it."""
    script = "import sys, lazytensor as lt; lt.save(sys.argv[1], lt.load(sys.argv[2]))"
    with tempfile.TemporaryDirectory(".partial", ".", os.path.dirname(os.path.abspath(path))) as at:
        save_array(staged := os.path.join(at, "new.npy"), array, False)
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "-c", script, path, staged], check=True, env=variables)


def _as_array(value: Any, is_zarr: bool) -> Any:
    """A tensor, or a NumPy array where that is what was given or no tensor holds the values."""
    if issubclass(type(value), np.ndarray) and not is_zarr:
        return value
    try:
        return asarray(value)
    except DTypeError:
        return np.asarray(value)


def _is_fortran(tensor: Tensor) -> bool:
    return bool(tensor.flags.f_contiguous and not tensor.flags.c_contiguous)


def _in_memory(array: Any) -> Any:
    if type(array) is not Tensor:
        return array
    return np.asarray(array.numpy(), order="F" if _is_fortran(array) else "C")


def _is_kept(tensor: Tensor) -> bool:
    """Whether the tensor is stored as it is saved, so that it has the very bits of the file."""
    return has_room(tensor.nbytes) and not is_cluster(choose_target([tensor._node], None))


def _stream(tensor: Tensor, create: Callable[[Schedule], Storage]) -> None:
    tensor._leave("save")
    node = tensor._node
    target = choose_target([node], None)
    with graph_lock:
        schedule = Schedule([node], budget_for(target))
    sink = create(schedule)
    if _is_kept(tensor):
        sink.write(whole(tensor.shape), tensor.numpy())
    else:
        run_schedule(schedule, target, {schedule.roots[0]: sink})


def _checked(path: str, is_zarr: bool) -> str:
    """The real path to write."""
    if is_zarr:
        if os.path.exists(path) and not _holds_only_an_array(path):
            raise FileExistsError(f"cannot save {path}: it exists, and is not a Zarr array")
        return os.path.realpath(path)
    path += "" if path.endswith(".npy") else ".npy"
    if os.path.isdir(path):
        raise IsADirectoryError(f"cannot save {path}: it is a folder")
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        raise PermissionError(f"cannot save {path}: it is not a file that may be written")
    return os.path.realpath(path)


@contextmanager
def _replacing(path: str, count: int) -> Iterator[str]:
    """A path to write `count` bytes to, which takes the place of `path` if all goes well."""
    folder, name = os.path.split(path)
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, f"cannot save {name}: there is no folder", folder)
    scratch = tempfile.mkdtemp(".partial", f".{name[:48]}.", folder)
    new, old = os.path.join(scratch, "new"), os.path.join(scratch, "old")
    try:
        yield new
        _replace(path, new, old)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cause = f"{error.strerror} for {format_bytes(count)}; nothing was replaced"
            raise OSError(error.errno, cause, path) from error
        raise
    finally:
        discard(scratch, old)


def _holds_only_an_array(path: str) -> bool:
    """Whether a folder may be replaced: it is a Zarr array, or is empty."""
    if not os.path.isdir(path):
        return False
    if not os.listdir(path):
        return True
    try:
        import_zarr(path).open_array(path, mode="r")
    except (ValueError, FileNotFoundError):
        return False
    return True


def _create_npy(path: str, fortran: bool, schedule: Schedule) -> Storage:
    (node,) = schedule.roots
    shape = node.shape[::-1] if fortran else node.shape
    header = {"descr": node.dtype.str, "fortran_order": fortran, "shape": shape}
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        offset = file.tell()
        if node.nbytes > shutil.disk_usage(path).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file.truncate(offset + node.nbytes)
        # Space that is claimed at once can't run out later, and takes half as long to write.
        if hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(file.fileno(), 0, offset + node.nbytes)
            except OSError as error:
                # Only glibc makes up for a file system that can't.
                if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                    raise
    return RawFile(Held(path), offset, node.shape, node.dtype)


def _create_zarr(path: str, schedule: Schedule) -> Storage:
    (node,) = schedule.roots
    chunks = _chunks(node, schedule) if node.size else "auto"
    array = import_zarr(path).create_array(path, shape=node.shape, dtype=node.dtype, chunks=chunks)
    return Chunked(array, array.chunks, shared=True)


def _chunks(node: Op, schedule: Schedule) -> Shape:
    """A source's chunks if they divide the tiles, else the tiles: no chunk may have two writers."""
    tile = schedule.sweeps[-1].tile[: node.ndim]
    for source in schedule.nodes:
        chunks = source.storage.chunks if isinstance(source, Source) else None
        if chunks and len(chunks) == node.ndim:
            axes = zip(tile, chunks, node.shape, strict=True)
            if all(step % chunk == 0 or step == extent for step, chunk, extent in axes):
                return tuple(map(min, chunks, node.shape))
    return tile


def _replace(path: str, new: str, old: str) -> None:
    if not os.path.exists(path):
        return os.rename(new, path)
    # There are values to lose, so the new ones reach the disk before the old ones go.
    files = [os.path.join(folder, name) for folder, _, names in os.walk(new) for name in names]
    for each in files or [new]:
        with open(each, "r+b") as file:
            os.fsync(file.fileno())
    shutil.copymode(path, new)
    if not os.path.isdir(path):
        return os.replace(new, path)
    # A folder can't be renamed over one that has contents.
    with uninterrupted():
        os.rename(path, old)
        try:
            os.rename(new, path)
        except OSError:
            os.rename(old, path)
            raise
