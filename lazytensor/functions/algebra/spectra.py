"""How NumPy and CuPy compute the Fourier routines: on all threads, and with no needless copy."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from ...ops.library import PIECE_SIZE, in_pieces, scale_of
from ...runtime import pool
from ...runtime.types import Array, Shape

# From this many points, a lane is transformed as a matrix whose sides are at least the second.
_LONG, _LEAST_SIDE = 2**18, 64


def _last_axes(lengths: Shape) -> tuple[int, ...]:
    return tuple(range(-len(lengths), 0))


def _irfft_in_cupy(xp: Any, x: Any, lengths: Shape, norm: str | None, is_spare: bool) -> Any:
    *outer, length = lengths
    if outer or not is_spare:
        x = xp.fft.ifftn(x, outer, _last_axes(lengths)[:-1], norm) if outer else x.copy()
    # A real signal has no imaginary part at the first and the middle frequency. NumPy ignores
    # them, but cuFFT's result is undefined unless they are zero.
    x[..., :: length // 2 if length % 2 == 0 else x.shape[-1]].imag = 0
    return importlib.import_module("cupyx.scipy.fft").irfft(x, length, -1, norm, True)


def transformed(
    name: str, xp: Any, x: Any, lengths: Shape, norm: str | None, is_spare: bool = False
) -> Any:
    """`fft`, `ifft`, `rfft` or `irfft` of the last axes, which are cut or padded to `lengths`.

    An array that `is_spare` may be overwritten.
    """
    if xp is not np and x.flags.c_contiguous:
        # CuPy would copy a view.
        x = xp.ndarray(x.shape, x.dtype, x.data)
    if xp is not np and name == "irfft":
        return _irfft_in_cupy(xp, x, lengths, norm, is_spare)
    if xp is not np or x.size < 2 * PIECE_SIZE:
        return getattr(xp.fft, name + "n")(x, lengths, _last_axes(lengths), norm)
    *outer, last = zip(lengths, _last_axes(lengths), strict=True)
    steps = [*((name.replace("r", ""), *step) for step in outer), (name, *last)]
    for step, (each, length, axis) in enumerate(steps if name == "irfft" else steps[::-1]):
        x = _along(each, x, length, axis, norm, overwrite=step > 0)
    return x


def _along(name: str, x: Array, length: int, axis: int, norm: str | None, overwrite: bool) -> Array:
    """One of NumPy's transforms along one axis, which is counted from the end."""
    shape, dtype = list(x.shape), np.result_type(x.dtype, 1j)
    shape[axis] = length // 2 + 1 if name == "rfft" else length
    dtype = np.finfo(dtype).dtype if name == "irfft" else dtype
    reused = overwrite and (x.shape, x.dtype) == (tuple(shape), dtype)
    result = x if reused else pool.empty(tuple(shape), dtype)
    given, found = np.moveaxis(x, axis, -1), np.moveaxis(result, axis, -1)
    points = length // 2 if "r" in name else length
    if length >= _LONG and not ("r" in name and length % 2) and _side(points) >= _LEAST_SIDE:
        for at in np.ndindex(given.shape[:-1]):
            _long(name, given[at], found[at], length, scale_of(name, length, norm))
        return result
    given, found = np.atleast_2d(given, found)
    split = int(np.argmax(given.shape[:-1]))

    def run(piece: slice) -> None:
        key = (*[slice(None)] * split, piece)
        getattr(np.fft, name)(given[key], length, -1, norm, found[key])

    in_pieces(run, given.shape[split], max(x.size, result.size))
    return result


def _side(count: int) -> int:
    """The shorter side of the squarest matrix that has this many elements."""
    return next(side for side in range(math.isqrt(count), 0, -1) if count % side == 0)


def _turns(steps: Any, count: int, sign: int) -> Array:
    turned: Array = np.exp(sign * 2j * np.pi / count * steps)
    return turned


def _long(name: str, x: Array, result: Array, length: int, scale: float) -> None:
    """One lane. A real one is taken as half as many complex numbers."""
    count, sign = length // 2, 1 if name.startswith("i") else -1
    needed, pairs = count + 1 if name == "irfft" else length, np.result_type(x.dtype, 1j)
    x = np.ascontiguousarray(np.pad(x, (0, needed - len(x))) if len(x) < needed else x[:needed])
    if "r" not in name:
        _as_matrix(x, result, sign, scale)
        return
    packed = pool.empty((count + 1,), pairs)
    if name == "rfft":
        _as_matrix(x.view(pairs), packed[:-1], sign, scale / 2)
        packed[-1] = packed[0]
        _untangle(packed, result, sign)
        result.imag[::count] = 0
    else:
        _untangle(x, packed, sign)
        first, last = x[0].real, x[-1].real
        packed[0] = complex(first + last, first - last)
        _as_matrix(packed[:-1], result.view(pairs), sign, scale)


def _untangle(x: Array, result: Array, sign: int) -> None:
    """From the spectrum of a real signal to that of its pairs, or back, times two."""
    count = len(x) - 1
    near = (sign * 1j * _turns(np.arange(PIECE_SIZE // 4), 2 * count, sign)).astype(x.dtype)

    def run(piece: slice) -> None:
        for start in range(piece.start, piece.stop, len(near)):
            part = slice(start, min(start + len(near), piece.stop))
            mirrored = x[::-1][part].conj()
            odd = x[part] - mirrored
            odd *= near[: len(odd)] * complex(_turns(start, 2 * count, sign))
            mirrored += x[part]
            np.add(mirrored, odd, out=result[part])

    in_pieces(run, len(x), len(x))


def _as_matrix(x: Array, result: Array, sign: int, scale: float) -> None:
    """Transforms of the columns, a twist, and transforms of the rows: each piece stays in cache."""
    rows = _side(len(x))
    columns, transform = len(x) // rows, np.fft.fft if sign < 0 else np.fft.ifft
    norm: Any = "backward" if sign < 0 else "forward"
    matrix, middle = x.reshape(rows, columns), pool.empty((rows, columns), result.dtype)
    across, tallest = np.arange(columns), max(PIECE_SIZE // 2 // columns, 8)
    near = (_turns(np.arange(tallest)[:, None] * across, len(x), sign) * scale).astype(result.dtype)

    def down(piece: slice) -> None:
        block = matrix[:, piece].astype(result.dtype, order="C")
        middle[:, piece] = transform(block, None, 0, norm, block)

    def along(piece: slice) -> None:
        for top in range(piece.start * tallest, min(piece.stop * tallest, rows), tallest):
            block = middle[top : top + tallest]
            block *= near[: len(block)]
            block *= _turns(top * across, len(x), sign).astype(result.dtype)
            turned = result.reshape(columns, rows)[:, top : top + tallest]
            turned[...] = transform(block, None, 1, norm, block).T

    in_pieces(down, columns, len(x))
    in_pieces(along, -(-rows // tallest), len(x))
