"""The tensor: NumPy's array methods, each a delegate to a function."""

from __future__ import annotations

import inspect
import operator as python
import sys
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from types import GenericAlias, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from ..engine.costs import EAGER_SIZE
from ..ops import table
from ..ops.following import only_looking
from ..ops.node import Op, coordinates_of
from ..ops.origin import operation
from ..runtime.selector import PlatformLike, usable
from ..runtime.types import Array
from . import above, calls, core
from .callers import needs_ndarrays
from .devices import pinned
from .flat import Flat, elements, items
from .heat import hot_place
from .indexing import get_item, set_item
from .layout import ordered
from .likeness import Undecided, apparent_class
from .memory import Addressable
from .operands import operand as operand
from .operators import equality, in_place, operator, power, prefix, through_function
from .promotion import WeakFloat, apply
from .swaps import past_core
from .trees import mapped

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# A vector this short is usually being unpacked, as in `x, y = point`, which should stay lazy.
_MOST_UNPACKED = 8


class _Function(Generic[R]):
    """A method that is the public function of the same name, which is defined later."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, tensor: object, owner: type | None = None) -> Callable[..., R]:
        function: Callable[..., R] = getattr(above.lt, self._name)
        # Python binds a function sooner than this descriptor does.
        if inspect.isroutine(function) and hasattr(function, "__get__"):
            setattr(Tensor, self._name, function)
        return function if tensor is None else MethodType(function, tensor)


_BOUNDS = {"reshape": calls.reshaped_size, "put": calls.sparse_size}
_BOUNDS |= dict.fromkeys(("T", "mT", "transpose"), calls.viewed_size)


def _hot(lazy: F) -> F:
    """A method that a hot place calls in NumPy at once, if its work is small."""
    name = lazy.__name__
    method = {"T": np.ndarray.transpose, "mT": np.matrix_transpose}.get(name)
    quick: Any = method or getattr(np.ndarray, name)
    return calls.function(None, quick, _BOUNDS.get(name), calls.NO_OUT, lazy)


def _hot_protocol(lazy: F) -> F:
    symbols = {np.add: python.add, np.subtract: python.sub, np.multiply: python.mul}
    return calls.ufunc_protocol(symbols | {np.divide: python.truediv}, lazy)


def _hot_write(lazy: F) -> F:
    """The same for a method that writes."""
    name = lazy.__name__
    return calls.writer(None, getattr(np.ndarray, name), _BOUNDS.get(name, calls.total_size), lazy)


def _hot_function(lazy: F) -> F:
    return calls.function_protocol(lambda function: above.protocols.form_of(function), lazy)


class _NoLengthError(TypeError, AttributeError):
    """`len` of a scalar raises the first, and `hasattr` expects the second."""


class Tensor(Addressable, metaclass=Undecided):
    """A lazy array. It behaves as NumPy's does, but computes nothing until a value is needed."""

    __slots__ = ()
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    __array_priority__ = 0.0
    __class__ = property(apparent_class)

    def __new__(cls, values: Any = 0, *args: Any, **kwargs: Any) -> Tensor:
        # `statistics` and matplotlib make a result by calling the class of their data.
        if isinstance(values, Fraction | float):
            return above.lt.asarray(float(values))[()]
        if isinstance(values, list | tuple) and any(
            type(each) is cls and each.ndim for each in values
        ):
            return above.lt.asarray(values)
        raise TypeError("make a tensor with asarray, zeros, empty or another creation function")

    def __dir__(self) -> list[str]:
        return dir(type(self))

    # Operators

    __add__ = operator(table.ADD)
    __sub__ = operator(table.SUBTRACT)
    __mul__ = operator(table.MULTIPLY)
    __truediv__ = operator(table.DIVIDE)
    __floordiv__ = operator(table.FLOOR_DIVIDE)
    __mod__ = operator(table.REMAINDER)
    __pow__ = core.binary(python.pow, power)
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

    __neg__ = core.unary(python.neg, prefix(table.NEGATIVE))
    __pos__ = core.unary(python.pos, prefix(table.POSITIVE))
    __abs__ = core.unary(python.abs, prefix(table.ABS))
    __invert__ = core.unary(python.invert, prefix(table.BITWISE_INVERT))

    __divmod__ = through_function("divmod", divmod)
    __rdivmod__ = through_function("divmod", divmod, reflected=True)
    __matmul__ = core.matrix_product(through_function("matmul", python.matmul))
    __rmatmul__ = through_function("matmul", python.matmul, reflected=True)

    def __imatmul__(self, other: Any) -> Tensor:
        return above.lt.matmul(self, other, out=self)

    def _tabled(self, row: table.Elementwise, operands: Sequence[Any]) -> Tensor:
        """A row of the table, called on operands of which this is one."""
        return result(apply(row, *map(operand, operands)))

    # Elements

    if TYPE_CHECKING:  # Editors don't see into the compiled core.

        def __getitem__(self, key: Any) -> Tensor: ...

    else:
        __getitem__ = core.getter(get_item)
    __setitem__ = core.setter(set_item)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    @property
    def __len__(self) -> Callable[[], int]:
        if self._scalar:
            raise _NoLengthError("a scalar has no len()")
        return self._length

    def _length(self) -> int:
        if not self._shape:
            raise TypeError("len() of a 0-d tensor")
        return self._shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not (shape := self._shape):
            raise TypeError("iteration over a 0-d tensor")
        if len(shape) > 1 or shape[0] <= _MOST_UNPACKED or self.device != "auto":
            return items(self)
        is_hot = self.size < EAGER_SIZE and hot_place(sys._getframe(1))
        return items(self) if is_hot else elements(self)

    @_hot
    def __contains__(self, value: Any) -> bool:
        return bool(above.lt.any(self == value))

    def write(self, data: Any) -> None:
        """Write over every element, broadcasting and casting as `tensor[...] = data` does."""
        self[...] = data

    def write_value(self, value: Any) -> None:
        """Write one scalar over every element."""
        self[...] = _one(value, "write_value")

    def write_value_at(self, offset: int | Sequence[int], value: Any) -> None:
        """Write one element, by row-major offset or by coordinates."""
        self[coordinates_of(offset, self.shape)] = _one(value, "write_value_at")

    @_hot_write
    def fill(self, value: Any) -> None:
        """Write one scalar over every element."""
        self[...] = _one(value, "fill")

    # Python values

    @only_looking
    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is None:
            return round(self._number("int"))
        rounded, weak = self.round(ndigits), type(self._node) is WeakFloat
        return result(WeakFloat(rounded._node, self.dtype)) if weak else rounded

    __hash__ = Addressable.__hash__

    @_hot
    def copy(self, order: str | None = "C") -> Tensor:
        """A new array with the same values. No bytes are copied until one of the two is written."""
        fresh = self._of(self._node, self._scalar)
        return ordered(fresh, order, self) if self._shape else fresh

    def __copy__(self, memo: Any = None) -> Tensor:
        return self.copy("K")

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        if self.ndim > 2 and not self.flags.forc:
            # From protocol 5, NumPy keeps any order of a dense array's axes.
            return _restore, (np.asarray(self), False, self.device, "K")
        return _restore, (self.numpy(), self._scalar, self.device, "F" if self.flags.fnc else "C")

    # Attributes

    @property
    @_hot
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return above.lt.transpose(self)

    @property
    @_hot
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT needs at least 2 axes, not shape {self.shape}")
        return above.lt.swapaxes(self, -1, -2)

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return above.lt.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts."""
        return above.lt.imag(self)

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

    @_hot
    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Tensor:
        """The values in another dtype."""
        return above.conversion.convert(self, dtype, order, casting, subok, copy)  # type: ignore[no-any-return]

    def conj(self) -> Tensor:
        """The complex conjugates. A real tensor is returned as it is."""
        return above.lt.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Tensor:
        """The slices along an axis for which a condition holds."""
        return above.lt.compress(condition, self, axis, out)

    @_hot
    def flatten(self, order: str = "C") -> Tensor:
        """A copy with one axis."""
        return above.lt.ravel(self, order).copy()

    @_hot
    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        """The same elements under another shape, given whole or an extent at a time."""
        return above.lt.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    @_hot
    def transpose(self, *axes: Any) -> Tensor:
        """A view with the axes in this order, or reversed."""
        return above.lt.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @_hot_write
    @operation
    def sort(
        self, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None
    ) -> None:
        """Sort in place along an axis."""
        self[...] = above.lt.sort(self, python.index(axis), kind, order, stable=stable)

    @_hot_write
    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """Write values at row-major offsets."""
        above.lt.put(self, indices, values, mode)

    @operation
    def partition(
        self, kth: Any, axis: int = -1, kind: Any = "introselect", order: Any = None
    ) -> None:
        """Partition in place along an axis."""
        self[...] = above.lt.partition(self, kth, python.index(axis), kind, order)

    # Other libraries

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    @_hot_protocol
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        # Code for any array API namespace multiplies by NumPy's scalars, and expects no change.
        if not isinstance(args[0], np.generic) and needs_ndarrays(past_core()):
            return _on_loans(getattr(ufunc, method), args, kwargs)
        return above.protocols.array_ufunc(ufunc, method, args, kwargs)

    @_hot_function
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if needs_ndarrays(past_core()):
            return _on_loans(function, args, kwargs)
        return above.protocols.array_function(function, types, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise ValueError(f"array API version {api_version!r} is not one of {_API_VERSIONS}")
        return above.lt

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        self._leave("an export")
        return above.exchange.to_dlpack(
            self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return above.exchange.dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._leave("an export")
        return above.exchange.cuda_array_interface(self)

    def to_dask(self, chunks: Any = None) -> Any:
        """A Dask array whose chunks are computed from this tensor's graph."""
        self._leave("to_dask")
        return above.sources.to_dask(self, chunks)

    # Looking inside

    @only_looking
    def __repr__(self) -> str:
        return above.display.represent(self)

    @only_looking
    def __str__(self) -> str:
        return above.display.show(self)

    @only_looking
    def _repr_html_(self) -> str:
        return above.html.tensor_card(self)

    @only_looking
    def explain(
        self, index: int | Sequence[int] = (), *args: Any, **options: Any
    ) -> above.explanation.Explanation:
        """How one element came about, as a tree of values, down to `depth` steps."""
        return above.explanation.explain(self, index, *args, **options)

    def rewind(self, runs: int = 1) -> Tensor:
        """The tensor as it stood so many runs ago of the statement that last made or wrote it."""
        self._leave("rewind")
        return above.timeline.rewind(self, runs)

    @only_looking
    def timeline(self, index: int | Sequence[int] = (), runs: int | None = None) -> Array:
        """One element after each run of that statement, or after its last `runs`, oldest first."""
        return above.timeline.timeline(self, index, runs)

    @only_looking
    def visualize(self) -> above.drawing.Drawing:
        """A picture of the graph behind the tensor."""
        return above.drawing.visualize(self)


def result(node: Op) -> Tensor:
    """A computed result, which stands for a NumPy scalar if it has no axes."""
    return Tensor._of(node, not node.shape)


def _on_loans(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """NumPy's own result, for NumPy's arrays and scalars in the place of tensors."""

    def lent(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value._value() if value._scalar else value._lend()

    args, kwargs = mapped((args, kwargs), lent)
    return function(*args, **kwargs)


def _one(value: Any, name: str) -> Any:
    shape = np.shape(value)
    if shape:
        raise ValueError(f"{name} takes one scalar, not a value of shape {shape}")
    return value


def _restore(values: Array, scalar: bool, device: str, order: str = "C") -> Tensor:
    """Unpickle a tensor. It loses its pin on a machine that lacks the device."""
    tensor = above.lt.asarray(values, device=device if device == "auto" or usable(device) else None)
    return tensor[()] if scalar else tensor.copy(order)
