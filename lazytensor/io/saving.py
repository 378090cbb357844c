"""Streams a tensor into a new `.npy` file or Zarr array, which then takes the target's place."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from typing import IO, Any

import numpy as np

from ..engine.evaluation import choose_target
from ..engine.interrupts import uninterrupted
from ..ops.node import Op, graph_lock
from ..runtime.memory import format_bytes
from ..runtime.types import Shape
from ..streaming.schedule import Schedule
from ..streaming.storage import Source, Storage
from ..streaming.sweeping import run_schedule
from ..streaming.tiled import budget_for
from .chunked import ZarrArray
from .loading import import_zarr
from .raw import RawFile


def save_node(file: str | os.PathLike[str] | IO[bytes], node: Op) -> None:
    """Write a node's values in the format that the file's name asks for."""
    if node.dtype.kind == "V":
        raise TypeError(
            f"cannot save {file}: neither .npy nor Zarr can hold {node.dtype}. Use astype(float32)"
        )
    if not isinstance(file, str | os.PathLike):
        return np.save(file, node.read())
    path, create = _format(os.fspath(file))
    target = choose_target([node], None)
    with graph_lock:
        schedule = Schedule([node], budget_for(target))
    folder, name = os.path.split(path)
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, f"cannot save {name}: there is no folder", folder)
    with tempfile.TemporaryDirectory(".partial", f".{name[:64]}.", folder, True) as scratch:
        new = os.path.join(scratch, "new")
        try:
            run_schedule(schedule, target, {schedule.roots[0]: create(new, schedule)})
            _replace(path, new, os.path.join(scratch, "old"))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                cause = f"{error.strerror} for {format_bytes(node.nbytes)}; nothing was replaced"
                raise OSError(error.errno, cause, path) from error
            raise


def _format(path: str) -> tuple[str, Any]:
    """The real path to write, with the function that creates an array of its format."""
    suffix = os.path.splitext(os.path.normpath(path))[1]
    if suffix == ".zarr" or os.path.isdir(path):
        if os.path.exists(path) and not _holds_only_an_array(path):
            raise FileExistsError(f"cannot save {path}: it exists, and is not a Zarr array")
        import_zarr(path)
        return os.path.realpath(path), _create_zarr
    if suffix not in ("", ".npy"):
        raise ValueError(f"cannot save {path}: unknown format {suffix}, expected .npy or .zarr")
    if not suffix:
        return _format(path + ".npy")
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        raise PermissionError(f"cannot save {path}: it is not a file that may be written")
    return os.path.realpath(path), _create_npy


def _holds_only_an_array(path: str) -> bool:
    """Whether a folder may be replaced: it is a Zarr array, or an empty folder named as one."""
    if not os.path.isdir(path):
        return False
    if not os.listdir(path):
        return os.path.normpath(path).endswith(".zarr")
    try:
        import_zarr(path).open_array(path, mode="r")
    except (ValueError, FileNotFoundError):
        return False
    return True


def _create_npy(path: str, schedule: Schedule) -> Storage:
    (node,) = schedule.roots
    header = {"descr": node.dtype.str, "fortran_order": False, "shape": node.shape}
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        offset = file.tell()
        if node.nbytes > shutil.disk_usage(path).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file.truncate(offset + node.nbytes)
        # Space that is claimed at once can't run out later, and takes half as long to write.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, offset + node.nbytes)
    return RawFile(path, offset, node.shape, node.dtype)


def _create_zarr(path: str, schedule: Schedule) -> Storage:
    (node,) = schedule.roots
    chunks = _chunks(node, schedule) if node.size else "auto"
    zarr = import_zarr(path)
    return ZarrArray(zarr.create_array(path, shape=node.shape, dtype=node.dtype, chunks=chunks))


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
        with open(each, "rb") as file:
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
