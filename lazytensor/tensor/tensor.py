"""The tensor: NumPy's array methods, each a delegate to a function."""

from __future__ import annotations

import operator as python
from collections.abc import Callable, Iterator, Sequence
from types import GenericAlias, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

import lazytensor as lt

from ..ops import table
from ..ops.leaves import Constant
from ..ops.node import Op, coordinates_of
from ..ops.origin import here
from ..runtime.selector import PlatformLike, usable
from ..runtime.types import Array
from .convertible import Convertible
from .devices import pinned
from .flat import Flat
from .indexing import get_item, set_item
from .layout import Flags, strides
from .operands import operand as operand
from .operators import defers_to, equality, in_place, operator, power, prefix
from .promotion import WeakFloat

if TYPE_CHECKING:
    from ..debug.drawing import Drawing
    from ..debug.explanation import Explanation

R = TypeVar("R")

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# A loop over a vector that involves larger arrays than this reads its elements one at a time.
_MOST_ITERATED = 2**27
# A vector this short is usually being unpacked, as in `x, y = point`, which should stay lazy.
_MOST_UNPACKED = 8


class _Function(Generic[R]):
    """A method that is the public function of the same name, which is defined later."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, tensor: object, owner: type | None = None) -> Callable[..., R]:
        function: Callable[..., R] = getattr(lt, self._name)
        return function if tensor is None else MethodType(function, tensor)


class Tensor(Convertible):
    """A lazy array. It behaves as NumPy's does, but computes nothing until a value is needed."""

    __slots__ = ()
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a tensor with asarray, zeros, empty or another creation function")

    # Operators

    __add__ = operator(table.ADD)
    __sub__ = operator(table.SUBTRACT)
    __mul__ = operator(table.MULTIPLY)
    __truediv__ = operator(table.DIVIDE)
    __floordiv__ = operator(table.FLOOR_DIVIDE)
    __mod__ = operator(table.REMAINDER)
    __pow__ = power
    __and__ = operator(table.BITWISE_AND)
    __or__ = operator(table.BITWISE_OR)
    __xor__ = operator(table.BITWISE_XOR)
    __lshift__ = operator(table.LEFT_SHIFT)
    __rshift__ = operator(table.RIGHT_SHIFT)

    __radd__ = operator(table.ADD, reflected=True)
    __rsub__ = operator(table.SUBTRACT, reflected=True)
    __rmul__ = operator(table.MULTIPLY, reflected=True)
    __rtruediv__ = operator(table.DIVIDE, reflected=True)
    __rfloordiv__ = operator(table.FLOOR_DIVIDE, reflected=True)
    __rmod__ = operator(table.REMAINDER, reflected=True)
    __rpow__ = operator(table.POW, reflected=True)
    __rand__ = operator(table.BITWISE_AND, reflected=True)
    __ror__ = operator(table.BITWISE_OR, reflected=True)
    __rxor__ = operator(table.BITWISE_XOR, reflected=True)
    __rlshift__ = operator(table.LEFT_SHIFT, reflected=True)
    __rrshift__ = operator(table.RIGHT_SHIFT, reflected=True)

    __iadd__ = in_place(table.ADD)
    __isub__ = in_place(table.SUBTRACT)
    __imul__ = in_place(table.MULTIPLY)
    __itruediv__ = in_place(table.DIVIDE)
    __ifloordiv__ = in_place(table.FLOOR_DIVIDE)
    __imod__ = in_place(table.REMAINDER)
    __ipow__ = in_place(table.POW)
    __iand__ = in_place(table.BITWISE_AND)
    __ior__ = in_place(table.BITWISE_OR)
    __ixor__ = in_place(table.BITWISE_XOR)
    __ilshift__ = in_place(table.LEFT_SHIFT)
    __irshift__ = in_place(table.RIGHT_SHIFT)

    __eq__ = equality(table.EQUAL)  # type: ignore[assignment]
    __ne__ = equality(table.NOT_EQUAL)  # type: ignore[assignment]
    __lt__ = operator(table.LESS)
    __le__ = operator(table.LESS_EQUAL)
    __gt__ = operator(table.GREATER)
    __ge__ = operator(table.GREATER_EQUAL)

    __neg__ = prefix(table.NEGATIVE)
    __pos__ = prefix(table.POSITIVE)
    __abs__ = prefix(table.ABS)
    __invert__ = prefix(table.BITWISE_INVERT)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> Tensor:
        return NotImplemented if defers_to(other) else lt.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return NotImplemented if defers_to(other) else lt.matmul(other, self)

    def __imatmul__(self, other: Any) -> Tensor:
        return lt.matmul(self, other, out=self)

    # Elements

    __getitem__ = get_item
    __setitem__ = set_item

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            raise TypeError("iteration over a 0-d tensor")
        looped = self.ndim == 1 and len(self) > _MOST_UNPACKED and self.device == "auto"
        return self._elements() if looped else map(self.__getitem__, range(len(self)))

    def _elements(self) -> Iterator[Tensor]:
        """One evaluation serves a loop over a vector, until the loop writes into the vector."""
        version = self._cell.version
        values = self.numpy() if self._node.reach <= _MOST_ITERATED else None
        for k in range(len(self)):
            if values is not None and self._cell.version == version:
                yield result(Constant(np.array(values[k]), here()))
            else:
                values = None
                yield self[k]

    def __contains__(self, value: Any) -> bool:
        return bool(lt.any(self == value))

    def write(self, data: Any) -> None:
        """Write over every element, broadcasting and casting as `tensor[...] = data` does."""
        self[...] = data

    def write_value(self, value: Any) -> None:
        """Write one scalar over every element."""
        self[...] = _one(value, "write_value")

    def write_value_at(self, offset: int | Sequence[int], value: Any) -> None:
        """Write one element, by row-major offset or by coordinates."""
        self[coordinates_of(offset, self.shape)] = _one(value, "write_value_at")

    def fill(self, value: Any) -> None:
        """Write one scalar over every element."""
        self[...] = _one(value, "fill")

    # Python values

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is None:
            return round(self._number("int"))
        rounded, weak = self.round(ndigits), type(self._node) is WeakFloat
        return result(WeakFloat(rounded._node, self.dtype)) if weak else rounded

    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError("unhashable type: 'Tensor'")
        return hash(self.item())

    def copy(self, order: str | None = "C") -> Tensor:
        """A new array with the same values. No bytes are copied until one of the two is written."""
        return self._of(self._node, self._scalar)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.numpy(), self._scalar, self.device)

    # Attributes

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that all the elements take, once stored."""
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in bytes, that a NumPy view of row-major storage has."""
        return strides(self)

    @property
    def flags(self) -> Flags:
        """Whether the tensor is contiguous and writeable."""
        return Flags(self)

    def setflags(self, write: bool | None = None) -> None:
        """Make this tensor, and views taken from it later, read-only or writeable again."""
        if write is not None:
            self.flags.writeable = write

    @property
    def base(self) -> Tensor | None:
        """For a view, a tensor on the whole of its storage."""
        return None if self.flags.owndata else self._on(self._cell)

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return lt.transpose(self)

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT needs at least 2 axes, not shape {self.shape}")
        return lt.swapaxes(self, -1, -2)

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return lt.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts."""
        return lt.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"a tensor of {self.dtype} has no imaginary part to set")
        self.imag[...] = value

    @property
    def flat(self) -> Flat:
        """The elements in row-major order, to read, write or loop over."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    @property
    def device(self) -> str:
        """The platform that the tensor is pinned to, or `auto`."""
        return self._cell.node.pin or "auto"

    def to_device(self, device: PlatformLike, /, *, stream: Any = None) -> Tensor:
        """The same values, pinned to a platform, or unpinned by `auto`."""
        if stream is not None:
            raise ValueError("to_device: streams are not supported, so stream must be None")
        node = self._node
        return self if (moved := pinned(node, device)) is node else self._of(moved, self._scalar)

    # NumPy's methods

    all: _Function[Tensor] = _Function()
    any: _Function[Tensor] = _Function()
    argmax: _Function[Tensor] = _Function()
    argmin: _Function[Tensor] = _Function()
    argpartition: _Function[Tensor] = _Function()
    argsort: _Function[Tensor] = _Function()
    choose: _Function[Tensor] = _Function()
    clip: _Function[Tensor] = _Function()
    cumprod: _Function[Tensor] = _Function()
    cumsum: _Function[Tensor] = _Function()
    diagonal: _Function[Tensor] = _Function()
    dot: _Function[Tensor] = _Function()
    max: _Function[Tensor] = _Function()
    mean: _Function[Tensor] = _Function()
    min: _Function[Tensor] = _Function()
    nonzero: _Function[tuple[Tensor, ...]] = _Function()
    prod: _Function[Tensor] = _Function()
    put: _Function[None] = _Function()
    ravel: _Function[Tensor] = _Function()
    repeat: _Function[Tensor] = _Function()
    round: _Function[Tensor] = _Function()
    searchsorted: _Function[Tensor] = _Function()
    squeeze: _Function[Tensor] = _Function()
    std: _Function[Tensor] = _Function()
    sum: _Function[Tensor] = _Function()
    swapaxes: _Function[Tensor] = _Function()
    take: _Function[Tensor] = _Function()
    trace: _Function[Tensor] = _Function()
    var: _Function[Tensor] = _Function()

    def view(self, dtype: Any = None) -> Tensor:
        """A view of the same bytes. A dtype of another width changes the last axis's length."""
        return lt.functions.arrays.conversion.view(self, dtype)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Tensor:
        """The values in another dtype."""
        return lt.astype(self, dtype, copy=copy, casting=casting)

    def conj(self) -> Tensor:
        """The complex conjugates. A real tensor is returned as it is."""
        return lt.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def byteswap(self) -> Tensor:
        """A copy with the bytes of each number reversed."""
        return lt.asarray(self.numpy().byteswap())

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Tensor:
        """The slices along an axis for which a condition holds."""
        return lt.compress(condition, self, axis, out)

    def flatten(self, order: str = "C") -> Tensor:
        """A copy with one axis."""
        return lt.ravel(self, order).copy()

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        """The same elements under another shape, given whole or an extent at a time."""
        return lt.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *axes: Any) -> Tensor:
        """A view with the axes in this order, or reversed."""
        return lt.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort in place along an axis."""
        self[...] = lt.sort(self, axis=python.index(axis))

    def partition(self, kth: Any, axis: int = -1) -> None:
        """Partition in place along an axis."""
        self[...] = lt.partition(self, kth, python.index(axis))

    # Other libraries

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return lt.functions.protocols.array_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return lt.functions.protocols.array_function(function, types, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise ValueError(f"array API version {api_version!r} is not one of {_API_VERSIONS}")
        return lt

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from ..interop.exchange import to_dlpack

        return to_dlpack(
            self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        from ..interop.exchange import dlpack_device

        return dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        from ..interop.exchange import cuda_array_interface

        return cuda_array_interface(self)

    def to_dask(self, chunks: Any = None) -> Any:
        """A Dask array whose chunks are computed from this tensor's graph."""
        from ..io.sources import to_dask

        return to_dask(self, chunks)

    # Looking inside

    def __repr__(self) -> str:
        from ..debug.display import represent

        return represent(self)

    def __str__(self) -> str:
        from ..debug.display import show

        return show(self)

    def _repr_html_(self) -> str:
        from ..debug.html import tensor_card

        return tensor_card(self)

    def explain(self, index: int | Sequence[int] = (), *args: Any, **options: Any) -> Explanation:
        """How one element came about, as a tree of values, down to `depth` steps."""
        from ..debug.explanation import explain

        return explain(self, index, *args, **options)

    def visualize(self) -> Drawing:
        """A picture of the graph behind the tensor."""
        from ..debug.drawing import visualize

        return visualize(self)


def result(node: Op) -> Tensor:
    """A computed result, which stands for a NumPy scalar if it has no axes."""
    return Tensor._of(node, not node.shape)


def _one(value: Any, name: str) -> Any:
    shape = np.shape(value)
    if shape:
        raise ValueError(f"{name} takes one scalar, not a value of shape {shape}")
    return value


def _restore(values: Array, scalar: bool, device: str) -> Tensor:
    """Unpickle a tensor. It loses its pin on a machine that lacks the device."""
    tensor = lt.asarray(values, device=device if device == "auto" or usable(device) else None)
    return tensor[()] if scalar else tensor
