"""What the compiler has to know about a device."""

from collections.abc import Callable
from dataclasses import dataclass

from ...ops.library import MatMul
from ...ops.node import Op
from .graph import Graph


@dataclass(frozen=True)
class Target:
    """The limits and abilities that shape a plan."""

    has_library: Callable[[Op], bool]
    """Whether a tuned library call computes this matmul or compaction."""
    group_size: int = 0
    """How many threads can work together, or 0 on a CPU."""
    local_bytes: int = 0
    """The memory that those threads share."""
    shuffles: bool = False
    """Whether the threads of a warp can read one another's registers."""
    argument_bytes: int = 1024
    has_float64: bool = True
    compiled: bool = True
    """Whether kernels are generated code, rather than NumPy calls."""
    half_products: tuple[str, ...] = ()
    """The 16-bit floats that its library multiplies as they are, summing in float32."""
    has_kernel: Callable[[Graph], bool] | None = None
    """Whether one kernel computes this chain of products, with no need of blocks."""

    @property
    def least_rows(self) -> int:
        """How many independent rows keep the device busy."""
        return 256 if self.group_size else 8

    @property
    def stores_in_folds(self) -> bool:
        """Whether a fold's loop may store. A GPU's idle threads repeat the terms of others."""
        return self.compiled and not self.group_size

    @property
    def most_numbers(self) -> int:
        """How many extents, strides and offsets a kernel takes as arguments."""
        return self.argument_bytes // 32

    @property
    def most_operands(self) -> int:
        """How many arrays and scalars a kernel takes. Each may need 16 bytes."""
        return min(self.argument_bytes * 3 // 64, 96) - 4


def has_numpy_library(node: Op) -> bool:
    """NumPy's own loop multiplies integer matrices, and a kernel beats it."""
    return not isinstance(node, MatMul) or node.dtype.kind in "fc"
