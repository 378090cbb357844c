"""The ways out of the graph, which are closed to a tensor that carries a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ops.following import followers, is_followed, refuse_exit
from ..ops.node import Op
from ..runtime.buffer import Buffer
from ..runtime.selector import PlatformLike
from ..runtime.types import Array
from .handle import enqueue_all
from .hot import Hot


class _Sealed(Buffer):
    """The buffer of a value that carries a gradient. It opens once the derivative is taken."""

    node: Op

    def numpy(self) -> Array:
        refuse_exit(self.node, "reading a tensor's buffer")
        return super().numpy()


class Guarded(Hot):
    """A handle that gives its values to nothing that a derivative can't follow."""

    __slots__ = ()

    def _leave(self, way: str = "converting a tensor to NumPy's or Python's values") -> None:
        if followers:
            refuse_exit(self._node, way)

    def numpy(self) -> Array:
        """The elements, as a read-only NumPy array that never changes."""
        self._leave()
        return super().numpy()

    def read_value(self, offset: int | Sequence[int]) -> np.generic:
        """One element, by row-major offset or by coordinates, computing only what it needs."""
        self._leave("read_value")
        return super().read_value(offset)

    def enqueue(self, platform: PlatformLike | None = None) -> Buffer:
        """Start computing the elements, on the named platform or on the best one."""
        # No variable holds it: a library's caught error may keep this frame until a collection.
        return self._handed(enqueue_all((self,), platform)[0])

    def _handed(self, buffer: Any) -> Buffer:
        """A buffer that has been made for the user to keep."""
        if followers and is_followed(node := self._node):
            buffer.__class__, buffer.node = _Sealed, node
        return buffer  # type: ignore[no-any-return]

    def _lend(self) -> Array:
        # A view's storage may carry a gradient though the view, being of integers, doesn't.
        if followers:
            self._on(self._cell)._leave()
        return super()._lend()
