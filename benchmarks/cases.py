"""The rows of a comparison: the workloads, then some of them off their usual shapes and dtypes."""

from dataclasses import dataclass

import numpy as np

from .workloads import WORKLOADS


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

    def inputs(self) -> list[np.ndarray]:
        arrays = WORKLOADS[self.workload].inputs(self.size)
        if (length := self.row_length) is not None:
            rows = self.size // length
            arrays = [np.resize(a, (rows, length) if a.ndim == 2 else length) for a in arrays]
        return [array.astype(self.dtype) for array in arrays] if self.dtype else arrays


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
