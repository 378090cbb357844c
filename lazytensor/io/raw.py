"""Arrays whose elements lie one after another in a file, as in `.npy`."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..ops.coordinates import Window, as_key, placed, ravel, replaced, shape_of, size_of, whole
from ..ops.movement import end_offsets
from ..regions.sets import Box
from ..runtime import pool
from ..runtime.types import Array, DType, Shape, as_dtype
from ..streaming.storage import RUN_BYTES, Storage
from .holding import Held

# Elements that lie scattered are picked out of stretches of no more than this many bytes.
_STRETCH_BYTES = 1 << 20
# macOS refuses to move 2 GiB in one call.
_MOST_MOVED = 1 << 30


class RawFile(Storage):
    """A row-major array, from `offset` bytes into a file.

    It is read by system calls: mapped pages would count as this process's memory, and would kill
    it if the file were cut short.
    """

    def __init__(self, file: Held, offset: int, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, as_dtype(dtype))
        self._file = file
        self._offset = offset
        self._swapped = not dtype.isnative

    @property
    def shared(self) -> bool:  # type: ignore[override]
        return self._file.is_named

    def read(self, spans: Window) -> Array:
        block = pool.empty(shape_of(spans), self.dtype)
        with self._file.opened() as descriptor:
            if _run_length(spans, self.shape) * self.dtype.itemsize >= RUN_BYTES // 8:
                self._transfer(_read_at, descriptor, spans, block)
            else:
                self._pick(descriptor, spans, block)
        return block.byteswap(inplace=True) if self._swapped else block

    def _pick(self, descriptor: int, spans: Window, block: Array) -> None:
        """Fill a block whose runs are too short to read one by one."""
        strides = [self.dtype.itemsize * math.prod(self.shape[k + 1 :]) for k in range(len(spans))]
        for piece, key in _stretches(spans, strides, RUN_BYTES):
            first, last = end_offsets(piece, self.shape)
            stretch = np.empty(last + 1 - first, self.dtype)
            self._move(_read_at, descriptor, first, stretch.view(np.uint8).data)
            steps = [span.step * stride for span, stride in zip(piece, strides, strict=True)]
            block[key] = np.ndarray(shape_of(piece), self.dtype, stretch.view(np.uint8), 0, steps)

    def write(self, spans: Window, block: Array) -> None:
        with open(self._file.path, "r+b", buffering=0) as file:
            self._transfer(_write_at, file.fileno(), spans, np.ascontiguousarray(block))

    def _transfer(self, call: Any, descriptor: int, spans: Window, block: Array) -> None:
        """Read or write a box, a run at a time."""
        length = _run_length(spans, self.shape)
        inner = next(k for k in range(len(spans) + 1) if size_of(spans[k:]) <= length)
        starts = Box((*spans[:inner], *(span[:1] for span in spans[inner:])))
        runs = block.reshape(-1, length).view(np.uint8)
        for start, run in zip(np.ravel(ravel(starts.at, self.shape)).tolist(), runs, strict=True):
            self._move(call, descriptor, start, run.data)

    def _move(self, call: Any, descriptor: int, start: int, run: memoryview) -> None:
        position = self._offset + start * self.dtype.itemsize
        while run:
            moved = call(descriptor, run[:_MOST_MOVED], position)
            if not moved:
                raise OSError(f"{self._file.path} ends before its array does")
            run, position = run[moved:], position + moved


class MappedArray(Storage):
    """A view of a `np.memmap`. Pages that have been read stop counting as this process's memory."""

    def __init__(self, array: np.memmap[Any, Any], watched: Held | None) -> None:
        super().__init__(array.shape, as_dtype(array.dtype))
        self._array = array
        self._watched = watched
        # A write through a map changes the file's time only if it has to fault its page in.
        self._release()

    def read(self, spans: Window) -> Array:
        block = pool.empty(shape_of(spans), self.dtype)
        for piece, key in _stretches(spans, [abs(n) for n in self._array.strides], math.inf):
            # The first look comes before the pages are touched, in case the file is cut short.
            self._check()
            block[key] = self._array[as_key(piece)]
            if block.nbytes > mmap.PAGESIZE:
                self._release()
        self._check()
        return block

    def _check(self) -> None:
        if self._watched is not None:
            with self._watched.opened():
                pass

    def _release(self) -> None:
        # The pages of a copy-on-write map may hold the only copy of its values.
        mapping: Any = getattr(self._array, "_mmap", None)
        if mapping and self._array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)


def _read_at(descriptor: int, run: memoryview, position: int) -> int:
    if hasattr(os, "preadv"):
        return os.preadv(descriptor, [run], position)
    # That is on Windows, where no descriptor is shared.
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(position)
        return file.readinto(run)


def _write_at(descriptor: int, run: memoryview, position: int) -> int:
    os.lseek(descriptor, position, os.SEEK_SET)
    return os.write(descriptor, run)


def _run_length(spans: Window, shape: Shape) -> int:
    """How many of a box's elements lie next to one another in a row-major array."""
    length = 1
    for span, extent in zip(reversed(spans), reversed(shape), strict=True):
        if len(span) > 1 and span.step > 1:
            break
        length *= len(span)
        if len(span) < extent:
            break
    return length


def _stretches(spans: Window, strides: list[int], gap: float) -> Iterator[tuple[Window, Any]]:
    """Split a box into pieces that each lie within a short stretch of bytes, with no step longer
    than `gap`. Each comes with its index in the box's block."""
    stack = [whole(shape_of(spans))]
    while stack:
        local = stack.pop()
        steps = [
            span.step * stride * (len(part) > 1)
            for span, part, stride in zip(spans, local, strides, strict=True)
        ]
        extent = sum(step * (len(part) - 1) for step, part in zip(steps, local, strict=True))
        if extent <= _STRETCH_BYTES and max(steps, default=0) <= gap:
            yield placed(spans, local), as_key(local)
            continue
        axis = steps.index(max(steps))
        count = max(_STRETCH_BYTES // steps[axis], 1) if steps[axis] <= gap else 1
        count = min(count, -(-len(local[axis]) // 2))
        for start in reversed(range(0, len(local[axis]), count)):
            stack.append(replaced(local, axis, local[axis][start : start + count]))
