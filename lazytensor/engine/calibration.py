"""Measures from how much work each platform is worth starting on this machine."""

from __future__ import annotations

import math
import statistics
import sys
import tempfile
import time
import timeit

import numpy as np

from ..ops import table
from ..ops.leaves import Stored
from ..ops.node import Op
from ..ops.pointwise import Dual
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.platform import Platform
from ..runtime.settings import save_thresholds, settings
from ..runtime.types import FLOAT32

_SIZE = 1 << 22
_ROWS = table.MULTIPLY, table.ADD, table.SUBTRACT, table.MULTIPLY, table.ADD, table.SUBTRACT


def calibrate() -> dict[str, float]:
    """Time each platform's start-up and speed, and save the work at which it breaks even."""
    array = np.ones(_SIZE, FLOAT32)
    source = Stored(Buffer(selector.named("host"), array, array.shape, FLOAT32))
    pace = _pace(source, selector.named("host"))
    print(f"host: {1e-9 / pace:.2g} billion element-operations a second", file=sys.stderr)
    found: dict[str, float] = {}
    for name in ("native", "opencl", "cuda"):
        print(f"{name}: ", end="", file=sys.stderr, flush=True)
        start = time.perf_counter()
        platform = selector.candidate(name)
        if platform is None:
            print("not available for automatic selection", file=sys.stderr)
            continue
        cache = settings.cache_dir
        with tempfile.TemporaryDirectory() as settings.cache_dir:
            try:
                _run(source, platform)
            finally:
                settings.cache_dir = cache
        start_up, own = time.perf_counter() - start, _pace(source, platform)
        found[name] = float(f"{start_up / (pace - own):.2g}") if own < pace else math.inf
        print(
            f"{1e-9 / own:.2g} billion a second after {start_up:.2f} s, so from {found[name]:.2g}",
            file=sys.stderr,
        )
        # A GPU has to beat the best CPU platform, not the host.
        pace = min(pace, own) if platform.memory == "host" else pace
    print(f"Saved in {save_thresholds(found)}", file=sys.stderr)
    return found


def _run(source: Op, platform: Platform) -> None:
    node = source
    for row in _ROWS:
        node = Dual(row, FLOAT32, node, source)
    node.enqueue(platform).wait()


def _pace(source: Op, platform: Platform) -> float:
    """The seconds for one element-operation."""
    seconds = timeit.repeat(lambda: _run(source, platform), repeat=9, number=1)
    return statistics.median(seconds) / (_SIZE * len(_ROWS))
