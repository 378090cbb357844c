"""The methods that turn a tensor into plain Python values, and so evaluate it."""

import operator
from typing import Any

from ..ops.node import graph_lock
from .handle import Handle
from .positions import at_hand


class Convertible(Handle):
    """A handle that converts to numbers, lists, text and bytes as an ndarray does."""

    __slots__ = ()

    def item(self, *index: Any) -> Any:
        """The only element, or the one at an offset or at coordinates, as a Python number."""
        if index:
            return self.read_value(index[0] if len(index) == 1 else index).item()
        if self.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} has no single element")
        with graph_lock:
            if found := at_hand(self._node):
                return found[0].item()
        return self.numpy().item()

    def _number(self, name: str) -> Any:
        if self.shape:
            raise TypeError(f"only a 0-d tensor converts to {name}, not one of shape {self.shape}")
        return self.item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a tensor of shape {self.shape} is ambiguous: use any or all"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._number("int"))

    def __float__(self) -> float:
        return float(self._number("float"))

    def __complex__(self) -> complex:
        return complex(self._number("complex"))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"only an integer tensor is an index, not one of {self.dtype}")
        return operator.index(self._number("an index"))

    def __trunc__(self) -> int:
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.numpy()[()], spec) if spec else str(self)

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self.numpy().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The elements' bytes."""
        return self.numpy().tobytes(order)

    def tofile(self, file: Any, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a file, with no header."""
        self.numpy().tofile(file, sep, format)
