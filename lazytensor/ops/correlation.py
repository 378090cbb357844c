"""The node behind `convolve` and `correlate`."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from ..runtime.types import Array
from .coordinates import Coordinates, Window, bounds, broadcast, from_lanes, shape_of, whole
from .movement import crop
from .node import Op, Read
from .pointwise import broadcast_shapes


class Correlation(Op):
    """Element `i` is the sum of `signal[i + k - before] * taps[k]`, over the `k` that are in range.

    That is along the last axes, and the others broadcast. NumPy has a quicker way than to take each
    window, which is what a kernel does.
    """

    before: int
    fusible = False

    def __init__(self, signal: Op, taps: Op, before: int, length: int) -> None:
        batch = broadcast_shapes("correlate", signal.shape[:-1], taps.shape[:-1])
        super().__init__((*batch, length), signal.dtype, (signal, taps))
        self.before = before
        self.cost = min(signal.shape[-1], taps.shape[-1])

    def demands(self, count: float) -> Iterable[float]:
        width, lanes = self.inputs[1].shape[-1], self.size / self.shape[-1]
        return count + width * min(count, lanes), width * min(count, lanes)

    def reads(self, at: Coordinates) -> Sequence[Read]:
        (signal, taps), (low, high) = self.inputs, bounds(at[-1])
        stop = min(high - self.before + taps.shape[-1], signal.shape[-1])
        lanes = range(max(low - self.before, 0), stop), range(taps.shape[-1])
        return [
            Read(source, (*broadcast(at[:-1], source.shape[:-1]), lane))
            for source, lane in zip(self.inputs, lanes, strict=True)
        ]

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        low, high = bounds(at[-1])
        found = _correlated(blocks[0], blocks[1], max(self.before - low, 0), high - low + 1)
        return from_lanes(found, (at[-1] - low,))

    def apply(self, *arrays: Array) -> Array:
        return _correlated(arrays[0], arrays[1], self.before, self.shape[-1])

    def part(self, window: Window, signal: Op, taps: Op) -> Op:
        """One window, from the windows of the inputs that it reads."""
        *batch, span = window
        length = span[-1] - span[0] + 1
        run = Correlation(signal, taps, max(self.before - span[0], 0), length)
        run.origin = self.origin
        return crop(run, (*whole(shape_of(batch)), range(0, length, span.step)))


def _correlated(signal: Array, taps: Array, before: int, length: int) -> Array:
    if signal.ndim > 1 or taps.ndim > 1:
        one = functools.partial(_correlated, before=before, length=length)
        found: Array = np.vectorize(one, [signal.dtype], signature="(n),(m)->(k)")(signal, taps)
        return found
    extent, width = len(signal), len(taps)
    if width <= extent and (before, length) == (0, extent - width + 1):
        return np.convolve(signal, taps[::-1], "valid")
    if width <= extent and (before, length) == (width // 2, extent):
        return np.convolve(signal, taps[::-1], "same")
    if 2 * length > extent:
        full = np.convolve(signal, taps[::-1], "full")
        return full if len(full) == length else full[width - 1 - before :][:length]
    starts = range(-before, length - before)
    pairs = ((signal[max(k, 0) : k + width], taps[max(-k, 0) : extent - k]) for k in starts)
    return np.array([np.dot(*pair) for pair in pairs], signal.dtype)
