"""The interface of a place where work runs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from .types import Array, DType, Shape

R = TypeVar("R")


class Platform(ABC):
    """A place where work runs: `host`, `native`, `opencl`, `cuda` or `dask`.

    `name`, `device`, `description`, `available` and `select` are public. The rest is how the engine
    moves *data*, a platform's own handle on a row-major array; the defaults suit host memory.
    """

    name: str
    description: str
    """The hardware or library behind it, for people to read."""
    ordinal: int | None = None
    memory: str = "host"
    """Platforms with the same `memory` use each other's data without a transfer."""
    automatic: bool = True
    """Whether the selector may choose it with no threshold set for it."""
    capacity: int | None = None
    """The bytes of its own memory, if it has any."""
    largest: float = math.inf
    """The bytes of the largest array that it can hold."""
    overhead = 0.0
    """The work for each node, in element-operations, below which NumPy alone is quicker."""

    @staticmethod
    def available() -> list[Platform]:
        """The platforms that can run on this machine."""
        from .selector import available

        return available()

    @staticmethod
    def select(size: float) -> Platform:
        """The platform for one evaluation of `size` element-operations on resident data."""
        from .selector import select

        return select(size)

    @property
    def device(self) -> str:
        """The name, with the device's number where there can be several: `cuda:0`."""
        return self.name if self.ordinal is None else f"{self.name}:{self.ordinal}"

    @abstractmethod
    def prepare(self, graph: Any) -> Any:
        """The `Program` that evaluates a compiler `Graph` here. Nothing is compiled yet."""

    def supports(self, dtype: DType) -> bool:
        """Whether kernels here can compute in `dtype`."""
        return True

    def upload(self, array: Array) -> Any:
        """Data holding a row-major host array."""
        return array

    def download(self, data: Any, dtype: DType, start: int, stop: int) -> Array:
        """A run of the data's elements, as a flat host array."""
        flat: Array = data.reshape(-1)[start:stop]
        return flat

    def copy(self, data: Any, nbytes: int) -> Any:
        """Other data with the same values."""
        return data.copy()

    def reshape(self, data: Any, shape: Shape) -> Any:
        """The same data, seen with another shape."""
        return data.reshape(shape)

    def inside(self, work: Callable[..., R], *arguments: Any) -> R:
        """Call a function with this device current."""
        return work(*arguments)

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all the work that has been started here."""

    def wait(self) -> None:
        """Wait for our own work, if not for that of another library."""
        self.synchronize()

    def __eq__(self, other: object) -> bool:
        """A platform is equal to itself and to its name."""
        return self is other or (isinstance(other, str) and other in (self.name, self.device))

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.device

    def __repr__(self) -> str:
        return f"<Platform {self.device}: {self.description}>"
