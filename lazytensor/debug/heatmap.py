"""A small picture of one plane of a tensor, in which NaNs and infinities stand out."""

from __future__ import annotations

import math
import struct
import zlib
from typing import NamedTuple

import numpy as np

from ..ops.node import Op
from ..runtime.types import Array
from .preview import UnavailableError, preview

RAMP = ((22, 46, 92), (38, 112, 160), (110, 186, 186), (232, 244, 222))
NAN_COLOUR = (255, 32, 96)
INFINITY_COLOUR = (255, 170, 0)

_CELLS = 64
# Samples on each side, tried in turn until one is cheap enough. The first sees most planes whole.
_SAMPLES = (1024, _CELLS, 16, 6)


class HeatMap(NamedTuple):
    """The picture, with what its legend says."""

    pixels: Array
    plane: str
    """The subscript of the plane shown, such as `[0, :, :]`."""
    seen: int
    """How many of the plane's elements the picture is made from."""
    sampled: bool
    limits: tuple[float, float] | None
    nans: int
    infinities: int

    def png(self) -> bytes:
        height, width, _ = self.pixels.shape
        rows = b"".join(b"\0" + row.tobytes() for row in self.pixels)
        header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
        chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        )


def heat_map(node: Op) -> HeatMap | None:
    """The first plane along the two longest axes, unless even a few samples would take long."""
    shown = sorted(range(node.ndim), key=lambda axis: (node.shape[axis], axis))[-2:]
    whole = math.prod(node.shape[axis] for axis in shown)
    for side in _SAMPLES[whole > _SAMPLES[0] ** 2 :]:
        axes = [
            range(0, n, 1 if whole <= side**2 else -(-n // side)) if axis in shown else range(1)
            for axis, n in enumerate(node.shape)
        ]
        try:
            values = preview(node, axes).reshape(-1, len(axes[max(shown)]))
        except UnavailableError:
            continue
        plane = ", ".join(":" if axis in shown else "0" for axis in range(node.ndim))
        return _painted(values, f"[{plane}]", values.size < whole)
    return None


def _painted(values: Array, plane: str, sampled: bool) -> HeatMap:
    values = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
    nans, infinities = np.isnan(values), np.isinf(values)
    finite = values[~(nans | infinities)]
    limits = (float(finite.min()), float(finite.max())) if finite.size else None
    low, high = limits or (0, 0)
    rows, columns = (np.arange(min(n, _CELLS)) * n // min(n, _CELLS) for n in values.shape)
    # Halves, since the difference of two finite numbers can overflow.
    level = (values[np.ix_(rows, columns)] / 2 - low / 2) / (high / 2 - low / 2 or 1)
    stops = np.linspace(0, 1, len(RAMP))
    channels = [np.interp(np.nan_to_num(level), stops, ramp) for ramp in zip(*RAMP, strict=True)]
    pixels = np.stack(channels, axis=-1).astype(np.uint8)
    for marks, colour in ((infinities, INFINITY_COLOUR), (nans, NAN_COLOUR)):
        pixels[np.logical_or.reduceat(np.logical_or.reduceat(marks, rows), columns, 1)] = colour
    counts = int(nans.sum()), int(infinities.sum())
    return HeatMap(pixels, plane, values.size, sampled, limits, *counts)
