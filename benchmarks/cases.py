"""The rows of a comparison: the workloads, then some of them off their usual shapes and dtypes."""

import math
from dataclasses import dataclass

import numpy as np

from .workloads import WORKLOADS, Shape

# An input repeats this many random values, so that each system can make it on its own device. The
# number is prime: it lines up with no row or tile, so an element from a wrong place still shows.
_PERIOD = 1_000_003


@dataclass(frozen=True)
class Case:
    workload: str
    size: int
    variant: str = ""
    row_length: int | None = None
    dtype: str | None = None

    @property
    def name(self) -> str:
        return f"{self.workload}, {self.variant}" if self.variant else self.workload

    def inputs(self) -> list[tuple[np.ndarray, Shape]]:
        """For each, the values that it repeats and its shape."""
        workload = WORKLOADS[self.workload]
        shapes = workload.shapes(self.size)
        if (length := self.row_length) is not None:
            shapes = [(self.size // length, length)[-len(shape) :] for shape in shapes]
        runs = workload.inputs(self.size, [(min(math.prod(each), _PERIOD),) for each in shapes])
        runs = [run.astype(self.dtype or run.dtype) for run in runs]
        return list(zip(runs, shapes, strict=True))


def usual(size: int) -> list[Case]:
    return [Case(name, size) for name in WORKLOADS]


def unusual(size: int, halves: bool) -> list[Case]:
    odd = size * 9 // 10 | 1
    cases = [Case(name, odd, "odd size") for name in ("gelu", "stencil", "transpose_add")]
    for name in ("softmax", "residual_layer_norm", "column_range"):
        cases += [Case(name, size, f"rows of {n:,}", row_length=n) for n in (7, 1000, 100_003)]
    for name in ("polynomial", "gelu", "softmax"):
        cases.append(Case(name, size // 2, "float64", dtype="float64"))
        cases += [Case(name, size, "float16", dtype="float16")] if halves else []
    return cases
