"""The methods that turn a tensor into plain Python values, and so evaluate it."""

import math
import operator
from collections.abc import Callable
from typing import Any

from ..ops.following import only_looking
from ..ops.node import coordinates_of, graph_lock
from ..runtime.types import DTYPES
from . import above, core
from .deferral import demand
from .exits import Guarded
from .indexing import get_item
from .positions import at_hand

_SCALARS = frozenset(dtype.type for dtype in DTYPES)


def _of_scalar(name: str) -> Any:
    """An attribute that a scalar has if NumPy's scalar of its dtype does."""

    def get(tensor: "Convertible") -> Any:
        if not (tensor._scalar and hasattr(tensor.dtype.type, name)):
            raise AttributeError(f"{tensor.dtype}{list(tensor.shape)} has no attribute {name!r}")
        return getattr(tensor._value(), name)

    return property(get, doc=f"`{name}` of NumPy's scalar.")


def _through_python(function: Callable[[Any], Any]) -> Callable[["Convertible"], Any]:
    """The method by which a function of a Python number takes a 0-d tensor."""

    def method(tensor: "Convertible") -> Any:
        return function(tensor._number(function.__name__))

    # An integer is constant between its jumps, so it has no gradient to lose.
    lazy = method if function in (float, complex) else only_looking(method)
    return core.converter(function, lazy) if function in (int, float) else lazy


class Convertible(Guarded):
    """A handle that converts to numbers, lists, text and bytes as an ndarray does."""

    __slots__ = ()

    def _value(self) -> Any:
        """What NumPy would hold in this tensor's place, to be read only: an array or a scalar."""
        return self.numpy()[()] if self._scalar else self.numpy()

    def item(self, *index: Any) -> Any:
        """The only element, or the one at an offset or at coordinates, as a Python number."""
        if index:
            at = coordinates_of(index[0] if len(index) == 1 else index, self.shape)
            return get_item(self, at).item()
        if self.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} has no single element")
        if type(self._array) in _SCALARS:
            return self._array.item()
        demand((self,))
        self._leave()
        with graph_lock:
            if found := at_hand(self._node):
                return found[0].item()
        return self.numpy().item()

    def _number(self, name: str) -> Any:
        if self.shape:
            raise TypeError(f"only a 0-d tensor converts to {name}, not one of shape {self.shape}")
        # NumPy's complex scalars convert to real numbers, with a warning, and Python's don't.
        return self._value() if self._dtype.kind == "c" else self.item()

    @only_looking
    def _truth(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a tensor of shape {self.shape} is ambiguous: use any or all"
            )
        return bool(self.item())

    __bool__ = core.converter(bool, _truth)
    __int__ = _through_python(int)
    __float__ = _through_python(float)
    __complex__ = _through_python(complex)
    __trunc__ = _through_python(math.trunc)
    __floor__ = _through_python(math.floor)
    __ceil__ = _through_python(math.ceil)

    def _index(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"only an integer tensor is an index, not one of {self.dtype}")
        return operator.index(self._number("an index"))

    __index__ = core.converter(operator.index, _index)

    @only_looking
    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError("unhashable type: 'Tensor'")
        number = self.item()
        # Python hashes a NaN by its identity, and `item` makes a new one each time.
        return hash(number) if number == number else id(self)

    @only_looking
    def __format__(self, spec: str) -> str:
        return format(self._value(), spec) if spec or not self.shape else str(self)

    def __bytes__(self) -> bytes:
        return bytes(self._value())

    as_integer_ratio = _of_scalar("as_integer_ratio")
    bit_count = _of_scalar("bit_count")
    denominator = _of_scalar("denominator")
    from_number = _of_scalar("from_number")
    fromhex = _of_scalar("fromhex")
    hex = _of_scalar("hex")
    is_integer = _of_scalar("is_integer")
    numerator = _of_scalar("numerator")

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self.numpy().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The elements' bytes."""
        if order in ("C", "K"):
            return self.numpy().tobytes()
        return above.lt.ravel(self, order).numpy().tobytes()

    def tofile(self, file: Any, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a file, with no header."""
        self.numpy().tofile(file, sep, format)

    def dump(self, file: Any) -> None:
        """Pickle the values to a file, as NumPy's array."""
        self._value().dump(file)

    def dumps(self) -> bytes:
        """The pickle of the values, as NumPy's array."""
        return self._value().dumps()  # type: ignore[no-any-return]
