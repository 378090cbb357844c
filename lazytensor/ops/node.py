"""The interfaces that every node of the graph implements."""

from __future__ import annotations

import inspect
import itertools
import math
import operator
import weakref
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..runtime.buffer import Buffer
from ..runtime.interrupts import Lock
from ..runtime.selector import PlatformLike
from ..runtime.system import at_fork
from ..runtime.types import Array, DType, Shape, kind
from .coordinates import Coordinate, Coordinates, grid, pick, spread, unravel, whole
from .following import followers, refuse_exit, tell
from .origin import Origin, here
from .state import State
from .table import Elementwise

MAX_RANK = 32
MAX_SIZE = 2**62
LARGE_SIZE = 2**15
"""From this many elements, a copy costs more than finding out whether it can be avoided."""
MINOR = 8
"""An amount is minor beside one that is this many times as large."""

graph_lock = Lock()
"""Held by whoever walks a graph or stores a result on a node. Building nodes doesn't need it."""
# A fork waits for the lock, so that the child finds no in-place store half made.
at_fork(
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


class Read(NamedTuple):
    """Some elements of a node.

    Besides a coordinate, `at` may hold a `Lookup`, or a `range`: a *lane*, all read at once.
    """

    node: Op
    at: Coordinates

    def given(self, found: Mapping[Lookup, Coordinate]) -> Read:
        """The same read, with coordinates in place of its lookups."""
        return Read(self.node, tuple([found[c] if type(c) is Lookup else c for c in self.at]))


@dataclass(eq=False, slots=True)
class Lookup:
    """A coordinate that depends on values: those of a read, or what is `derived` from them."""

    read: Read
    bound: int
    """The values lie in `range(bound)`."""
    derived: Callable[[Any], Coordinate] | None = None

    def then(self, values: Any) -> Coordinate:
        return self.derived(values) if self.derived else values


def lookups(reads: Iterable[Read]) -> list[Lookup]:
    return list({c: None for _, at in reads for c in at if type(c) is Lookup})


next_serial = itertools.count(1).__next__


class Op(Access, Enqueue):
    """A node of the graph: an array, defined by its `inputs`. Only its `state` ever changes.

    `shape`, `dtype`, `size`, `inputs` and the methods of `Access` and `Enqueue` are public.

    A subclass says what it `reads`, and by which `row` those elements combine. Reading, explaining,
    fusing and streaming all follow from that. Any other attribute that its values depend on is
    annotated in the class's body, which makes it part of the `definition`.
    """

    shape: Shape
    dtype: DType
    origin: Origin
    state: State
    definition: Hashable
    """The class, shape, dtype and annotated fields. With the inputs, they decide the values."""

    row: Elementwise | None = None
    """How the elements that are read combine. Without one, the single read is the value."""
    terms: Shape = ()
    """The extents of the terms that each element of a `Fold` joins."""
    lanes: tuple[int, ...] = ()
    """The axes along which elements can only be computed together."""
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

    def __init_subclass__(cls) -> None:
        bodies = (inspect.get_annotations(base) for base in cls.__mro__ if base is not Op)
        fields = [name for body in bodies for name in body if name != "size"]
        getter = operator.attrgetter("__class__", "shape", "dtype", "row", "terms", *fields)
        cls.definition = property(getter)

    def __init__(
        self, shape: Shape, dtype: DType, inputs: tuple[Op, ...], origin: Origin | None = None
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.origin = origin or here()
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
        if followers:
            tell(self)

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
    def exact(self) -> bool:
        """Whether every platform and plan gives it the same bits, from the same inputs."""
        return kind(self.dtype) not in "fc" or not self.inputs

    @property
    def work(self) -> int:
        """The element-operations that the whole node takes, its inputs aside."""
        return self.size * self.cost

    def reads(self, at: Coordinates) -> Sequence[Read]:
        """The input elements behind those at `at`, by `+ - * // %` of its coordinates."""
        return ()

    def combine(self, at: Coordinates, *blocks: Array) -> Array:
        """The elements at `at` in NumPy, from a block for each read. Lanes come last in those."""
        return self.row.function(*blocks) if self.row else blocks[0]

    def demands(self, count: float) -> Iterable[float]:
        """About how many elements of each input `count` elements need: quicker than `reads`."""
        return [count * math.prod(self.terms)] * len(self.inputs)

    def apply(self, *arrays: Array) -> Array:
        """The whole node from its whole inputs, in NumPy. The result may be a view."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        at = grid(whole(self.shape))
        block = np.asarray(self.combine(at, *self._picked(arrays, self.reads(at))))
        return block.reshape(self.shape) if block.size == self.size else spread(block, self.shape)

    def _picked(self, arrays: Sequence[Array], reads: Sequence[Read]) -> list[Array]:
        """The block of each read, from whole inputs."""
        found = {each: each.then(*self._picked(arrays, [each.read])) for each in lookups(reads)}
        return [pick(arrays[self.inputs.index(read.node)], read.given(found).at) for read in reads]

    def rebuild(self, inputs: tuple[Op, ...], **changes: Any) -> Self:
        """The same node, pending, on other inputs. `changes` are the fields that differ."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | changes
        if changes:
            twin.size = math.prod(twin.shape)
        # The node that moves values between devices has another pin than its input.
        pin, twin.pin = twin.pin, None
        twin._attach(inputs)
        twin.pin = pin or twin.pin
        return twin

    def read(self) -> Array:
        refuse_exit(self)
        return self.enqueue().numpy()

    def read_value(self, offset: int | Sequence[int]) -> Any:
        from ..regions.walker import read

        refuse_exit(self, "read_value")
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
