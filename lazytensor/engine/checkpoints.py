"""The values that an epoch starts from."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ..ops import table
from ..ops.leaves import Stored
from ..ops.node import Op
from ..ops.origin import Origin
from ..ops.pointwise import Unary, cast
from ..ops.reduction import Reduce
from ..runtime.buffer import Buffer
from ..runtime.types import BOOL, INT64, DType, Shape, kind
from .probes import probed


class Kept:
    """One such value: an input, or the checkpoint of what an earlier step made."""

    held: Any = None
    """A buffer, or NumPy's array or scalar, that counts against the limit."""
    is_unknown = False
    """Whether it was computed, and by what is not on record."""
    is_opaque = False
    """Whether its step has the operands that it was computed from, in a way that isn't known."""
    is_shared = False
    """Whether it is on memory that hot work may yet write."""
    is_constant = False
    """Whether several epochs start from it."""
    is_passed = False
    """Whether a search for births to keep has met it."""
    nonfinite: int | None = None
    """How many of its elements are NaN or infinite, once they have been counted."""
    birth: Kept | None = None
    """The first checkpoint in its past to have had those."""
    is_steady = False
    """Whether it has as many of them as one that it came from."""

    def __init__(self, owner: Any, origin: Origin, maker: int) -> None:
        """`owner` is a node or an array that has the values, for as long as that may last."""
        self.owner = weakref.ref(owner) if isinstance(owner, Op | np.ndarray) else None
        self.origin = origin
        self.maker = maker
        """The step that made it, or 0 for an input."""
        self.shape: Shape = owner.shape
        self.size: int = owner.size
        self.dtype: DType = owner.dtype

    @property
    def nbytes(self) -> int:
        return 0 if self.held is None else int(self.held.nbytes)

    def _values(self) -> Any:
        found = self.owner and self.owner() if self.held is None else self.held
        found = found.buffer or found if isinstance(found, Op) else found
        return None if isinstance(found, Buffer) and found._failure else found

    @property
    def is_known(self) -> bool:
        return self._values() is not None

    def read(self) -> Any:
        """NumPy's array or scalar, a node that can read the values, or `None` if they are gone."""
        found = self._values()
        return found._host() if isinstance(found, Buffer) else found

    def count(self) -> int:
        """`nonfinite`, or 0 if that can't be known."""
        if self.nonfinite is None:
            self.nonfinite = count_nonfinite(self._values())
        return self.nonfinite


def copied(buffer: Buffer) -> Buffer:
    home = buffer.platform
    data = home.inside(home.copy, buffer._data, buffer.nbytes)
    return Buffer(home, data, buffer.shape, buffer.dtype)


def _finite_count(node: Op) -> Op:
    finite = cast(Unary(table.ISFINITE, BOOL, node), INT64)
    return Reduce(table.ADD, finite, tuple(range(node.ndim)))


def count_nonfinite(values: Any) -> int:
    """How many NaNs and infinities stored values have. A device counts its own."""
    if isinstance(values, Buffer):
        if kind(values.dtype) in "fc" and not values._resident("host"):
            return values.size - int(probed(Stored(values), _finite_count))
        values = values._host() if values._resident("host") else None
    if type(values) is float or type(values) is complex:
        return int(values - values != 0)
    if not isinstance(values, np.ndarray | np.generic) or values.dtype.kind in "biu":
        return 0
    return int(values.size - np.count_nonzero(np.isfinite(values)))
