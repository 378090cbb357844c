"""The interfaces that every node of the graph implements."""

from __future__ import annotations

import itertools
import math
import operator
import os
import threading
import weakref
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..regions.sets import Region
from ..runtime.buffer import Buffer
from ..runtime.selector import PlatformLike
from ..runtime.types import Array, DType, Shape
from .coordinates import Coordinates, unravel
from .origin import Origin, here
from .state import State

MAX_RANK = 32
MAX_SIZE = 2**62
LARGE_SIZE = 2**15
"""From this many elements, a copy costs more than finding out whether it can be avoided."""

graph_lock = threading.RLock()
"""Held by whoever walks a graph or stores a result on a node. Building nodes doesn't need it."""
# A fork waits for the lock, so that the child finds no in-place store half made.
os.register_at_fork(
    before=graph_lock.acquire, after_in_parent=graph_lock.release, after_in_child=graph_lock.release
)


class _Interface(ABCMeta):
    """`isinstance` is on every hot path, and is much quicker without virtual subclasses."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class Access(metaclass=_Interface):
    """Anything whose elements can be read, whether they are stored or lazy."""

    __slots__ = ()

    size: int

    @abstractmethod
    def read(self) -> Array:
        """All the elements, as a read-only NumPy array."""

    @abstractmethod
    def read_value(self, offset: int | Sequence[int]) -> Any:
        """One element, by row-major offset or by coordinates, computing only what it needs."""


class Enqueue(metaclass=_Interface):
    """Anything that can be evaluated on a platform."""

    __slots__ = ()

    @abstractmethod
    def enqueue(self, platform: PlatformLike | None = None) -> Buffer:
        """Start computing the elements, on the named platform or on the best one."""


class Request(NamedTuple):
    """Some elements of a node."""

    node: Op
    at: Coordinates


class Recipe(NamedTuple):
    """How to compute a node on a region: `combine` takes one block for each request."""

    requests: Sequence[Request]
    combine: Callable[..., Any]
    staged: bool = False
    """If true, the blocks decide what else is needed, and `combine` returns the next recipe."""


next_serial = itertools.count(1).__next__


class Op(Access, Enqueue):
    """A node of the graph: an array, defined by its `inputs`. Only its `state` ever changes.

    `shape`, `dtype`, `size`, `inputs` and the methods of `Access` and `Enqueue` are public.
    """

    shape: Shape
    dtype: DType
    origin: Origin
    state: State

    parameters: Any = ()
    """With the class, shape, dtype and inputs, all that defines the node's values."""
    cost = 0
    """The element-operations that one element takes, its inputs aside."""
    fusible = True
    """Whether a kernel can compute it, rather than a library call."""
    fallible = False
    """Whether computing it can raise an error, for some values of its inputs."""

    pin: str | None = None
    """The device that this node was pinned to, or that an input was."""
    serial = 0
    """Nodes are numbered in the order in which they were built."""

    def __init__(self, shape: Shape, dtype: DType, inputs: tuple[Op, ...]) -> None:
        self.shape = shape
        self.dtype = dtype
        self.origin = here()
        self.size = math.prod(shape)
        if self.size > MAX_SIZE or len(shape) > MAX_RANK:
            raise past_limits(shape)
        self._attach(inputs)

    def _attach(self, inputs: tuple[Op, ...]) -> None:
        """Take a place in the graph, as a pending reader of some inputs."""
        self.serial = next_serial()
        self.state = state = State()
        state.inputs = inputs
        state.readers = set()
        depth, reach = 0, self.size
        for source in inputs:
            below = source.state
            if below.depth > depth:
                depth = below.depth
            if below.reach > reach:
                reach = below.reach
            if source.pin is not None:
                self._inherit(source.pin)
        state.depth, state.reach = depth + 1, reach
        for source in inputs:
            readers = source.state.readers
            readers.add(weakref.ref(self, readers.discard))

    def _inherit(self, pin: str) -> None:
        if self.pin is not None and self.pin.removesuffix(":0") != pin.removesuffix(":0"):
            raise ValueError(
                f"{self.origin.name or 'an op'} mixes tensors pinned to {self.pin!r} and {pin!r}: "
                "move one with to_device"
            )
        self.pin = pin

    @property
    def name(self) -> str:
        """What the node does, in a word."""
        return type(self).__name__.lower()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def inputs(self) -> tuple[Op, ...]:
        """The nodes that it is computed from, for as long as history keeps them."""
        return self.state.inputs

    @property
    def buffer(self) -> Buffer | None:
        """The values, once evaluated."""
        return self.state.buffer

    @property
    def reach(self) -> int:
        """The size of the largest array that evaluating this node involves."""
        return self.state.reach

    @property
    def work(self) -> int:
        """The element-operations that the whole node takes, its inputs aside."""
        return self.size * self.cost

    def demands(self, count: float) -> Iterable[float]:
        """About how many elements of each input `count` elements of this node need."""
        return (count for _ in self.inputs)

    def apply(self, *arrays: Array) -> Array:
        """The whole node from its whole inputs, in NumPy. The result may be a view."""
        raise NotImplementedError

    def recipe(self, region: Region) -> Recipe:
        """How to compute the elements in a region, which is never empty."""
        raise NotImplementedError

    def rebuild(self, inputs: tuple[Op, ...]) -> Self:
        """The same node, pending, on other inputs of the same shapes and dtypes."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin._attach(inputs)
        return twin

    def read(self) -> Array:
        return self.enqueue().numpy()

    def read_value(self, offset: int | Sequence[int]) -> Any:
        from ..regions.walker import read

        return read(self, coordinates_of(offset, self.shape))[()]

    def enqueue(self, platform: PlatformLike | None = None) -> Buffer:
        from ..engine.evaluation import enqueue

        return enqueue([self], platform)[0]._kept()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} {self.dtype}{list(self.shape)}>"


def past_limits(shape: Shape) -> ValueError:
    """The error for a shape that no tensor can have."""
    return ValueError(
        f"shape {shape} is too large: a tensor has at most {MAX_RANK} axes and 2**62 elements"
    )


def coordinates_of(offset: int | Sequence[int], shape: Shape) -> tuple[int, ...]:
    """The checked coordinates of one element, given by row-major offset or by coordinates."""
    several = isinstance(offset, tuple | list) or np.ndim(offset) == 1
    try:
        given = [operator.index(k) for k in (offset if several else [offset])]  # type: ignore[union-attr,arg-type]
    except TypeError:
        raise TypeError(
            f"an element is named by an integer or a tuple of integers, not {offset!r}"
        ) from None
    extents = shape if several else (math.prod(shape),)
    if len(given) != len(extents):
        raise IndexError(f"shape {shape} needs {len(shape)} coordinates, not {tuple(given)}")
    if not all(-n <= k < n for k, n in zip(given, extents, strict=True)):
        named = f"index {tuple(given)}" if several else f"offset {given[0]}"
        raise IndexError(f"{named} is out of bounds for shape {shape}")
    at = tuple(k % n for k, n in zip(given, extents, strict=True))
    return at if several else unravel(at[0], shape)
