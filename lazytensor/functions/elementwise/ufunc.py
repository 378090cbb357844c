"""A row of the elementwise table, as an object like NumPy's ufuncs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import numpy as np

from ...ops import table
from ...ops.node import Op
from ...ops.origin import called, operation
from ...ops.pointwise import Cond, broadcast_shapes
from ...ops.table import Elementwise
from ...runtime import versions
from ...runtime.types import INT64, DType, is_half, kind
from ...tensor.calls import sparse_size, writer
from ...tensor.deferral import Function
from ...tensor.indexing import combine_at
from ...tensor.intake import constant
from ...tensor.layout import following, ordered
from ...tensor.operands import node_of, operand
from ...tensor.operators import prefix
from ...tensor.positions import widened
from ...tensor.promotion import (
    NUMBERS,
    Operand,
    apply,
    check_cast,
    convert,
    loop,
    promote,
    promotion_type,
)
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, Axes, DTypeLike, axis_of, deliver, dtype_of
from ..dispatch.bounds import BOUNDS
from ..dispatch.fallback import call_numpy
from ..dispatch.forwarding import forwarded, ufunc_class
from ..dispatch.immediate import ufunc_method
from ..dispatch.rules import dispatched
from ..reductions import folding
from ..reductions.segments import reduce_at

F = TypeVar("F", bound=Callable[..., Any])

_PLAIN = NUMBERS | {Tensor}


def _dispatched(method: F) -> F:
    """Put a method under the rules that say when a call is NumPy's."""
    name = method.__name__
    is_call = name == "__call__"

    @functools.cache
    def bound(self: Ufunc) -> Any:
        function = self._numpy if is_call else getattr(self._numpy, name)
        return dispatched(MethodType(method, self), function)

    @functools.wraps(method)
    def call(self: Ufunc, *args: Any, **kwargs: Any) -> Any:
        if is_call and len(args) == self._arity and not kwargs:
            if len(args) == 1 and type(args[0]) is Tensor and args[0]._shape:
                return self._of_array(args[0])
            if _PLAIN.issuperset(map(type, args)):
                return self._plain(*args)
        return bound(self)(*args, **kwargs)

    hot = ufunc_method(Tensor, name, BOUNDS.get(name), call) if is_call or name in BOUNDS else call
    return hot  # type: ignore[return-value]


class Ufunc(Function):
    """An elementwise function. Attributes such as `nin` and `identity` are those of NumPy's."""

    def __init__(self, row: Elementwise, summary: str) -> None:
        self._row = row
        self._numpy: Any = row.function
        self._arity: int = self.nin
        self.__name__: str = self._numpy.__name__

        def plain(*args: ArrayLike) -> Tensor:
            return following(result(apply(row, *map(operand, args))), *args)

        plain.__name__ = row.name
        self._plain = operation(plain)
        vars(self)["at"] = writer(Tensor, self._numpy.at, sparse_size, self.at)  # type: ignore[attr-defined]
        self._of_array: Callable[[Tensor], Tensor] = prefix(row)
        self.__doc__ = f"{summary}\n\nFrom NumPy:\n\n{self._numpy.__doc__}"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return ufunc_class(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return forwarded(getattr(self._numpy, name))

    def __repr__(self) -> str:
        return f"<lazy ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return forwarded, (self._numpy,)

    @_dispatched
    def __call__(
        self,
        *args: ArrayLike,
        out: Any = None,
        where: ArrayLike = True,
        dtype: DTypeLike = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> Tensor:
        name = self._row.name
        if len(args) != self._arity:
            if len(args) != self._arity + 1 or out is not None:
                raise TypeError(f"{name} takes {self._arity} operands, not {len(args)}")
            args, out = args[:-1], args[-1]
        if out is dtype is None and where is True and casting == "same_kind" and order == "K":
            return self._plain(*args)
        (out,) = out if isinstance(out, tuple) else (out,)
        with called(name):
            node = self._typed([*map(operand, args)], dtype_of(dtype), casting)
            if out is not None and out is not ...:
                folding.write_where(name, out, node, casting, where)
                return out  # type: ignore[no-any-return]
            if where is not True:
                shape = broadcast_shapes(name, node.shape, np.shape(where))
                node = Cond(folding.mask_of(name, where, shape), node, constant(0, node.dtype))
            fresh = Tensor._of(node, out is None and not node.shape)
            return (
                following(fresh, *args) if order in ("K", None) else ordered(fresh, order, args[0])
            )

    def _typed(self, operands: list[Operand], dtype: DType | None, casting: str) -> Op:
        """The result in `dtype`, computed as NumPy would from operands cast under its rule."""
        types = [promotion_type(each) for each in operands]
        *inner, outer = loop(self._row, *types)
        if dtype is not None and dtype != outer:
            asked = np.dtype(np.float16) if is_half(dtype) else dtype
            signature = (*[None] * self._arity, asked)
            known = [np.dtype("f2") if isinstance(t, np.dtype) and is_half(t) else t for t in types]
            found = self._numpy.resolve_dtypes((*known, None), signature=signature, casting=casting)
            inner = [dtype if each == asked else each for each in found[:-1]]
            operands = [convert(each, to) for each, to in zip(operands, inner, strict=True)]
        for given, to in zip(types, inner, strict=True):
            if isinstance(given, np.dtype) and self._row not in table.LOGICAL:
                check_cast(self.__name__, given, to, casting)
        return apply(self._row, *operands)

    @_dispatched
    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """Combine the elements along some axes."""
        (out,) = out if isinstance(out, tuple) else (out,)
        if self._row.neutral is None:
            options = {"out": out, "keepdims": keepdims, "where": where}
            options |= {} if initial is None else {"initial": initial}
            return call_numpy(self._numpy.reduce, array, axis, dtype, **options)  # type: ignore[no-any-return]
        name = f"{self.__name__}.reduce"
        with called(name):
            return reduce_into(name, self._row, array, axis, dtype, out, keepdims, initial, where)

    @_dispatched
    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Any = None
    ) -> Tensor:
        """The running results along an axis."""
        (out,) = out if isinstance(out, tuple) else (out,)
        if self._row.neutral is None:
            return call_numpy(self._numpy.accumulate, array, axis, dtype, out=out)  # type: ignore[no-any-return]
        name = f"{self.__name__}.accumulate"
        with called(name):
            node = node_of(array)
            if not node.shape:
                raise TypeError(f"{name}: cannot accumulate on a scalar")
            node = folding.accumulate(
                self._row, node, axis_of(name, axis, node.shape), dtype_of(dtype)
            )
            return deliver(name, node, out, "unsafe")

    @_dispatched
    def reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        axis: int = 0,
        dtype: DTypeLike = None,
        out: Any = None,
    ) -> Tensor:
        """Combine the elements from each index up to the next. It evaluates how far those are."""
        (out,) = out if isinstance(out, tuple) else (out,)
        if self._row.neutral is None:
            return call_numpy(self._numpy.reduceat, array, indices, axis, dtype, out=out)  # type: ignore[no-any-return]
        name = f"{self.__name__}.reduceat"
        with called(name):
            node = node_of(array)
            starts = node_of(indices, INT64 if isinstance(indices, list | tuple) else None)
            if not node.shape:
                raise TypeError(f"{name}: cannot reduceat on a scalar")
            if starts.ndim != 1:
                raise ValueError(f"{name}: the indices must be a vector, not shape {starts.shape}")
            check_cast(name, starts.dtype, INT64, "safe")
            wanted = dtype_of(dtype)
            if wanted is None and hasattr(out, "dtype"):
                wanted = promote(node.dtype, out.dtype)
            wanted = wanted or folding.folded_dtype(self._row, node.dtype)
            along = axis_of(name, axis, node.shape)
            node = reduce_at(name, self._row, node, convert(starts, INT64), along, wanted)
            return deliver(name, node, out, "unsafe")

    @_dispatched
    def outer(self, A: ArrayLike, B: ArrayLike, /, **kwargs: Any) -> Tensor:
        """The function of every pair of one element from `A` and one from `B`."""
        if self._arity != 2:
            raise ValueError(f"{self.__name__}.outer needs a function of two operands")
        with called(f"{self.__name__}.outer"):
            if versions.OUTER_IS_WEAK and {type(A), type(B)} & {int, float, complex}:
                return self(A, B, **kwargs)
            right = node_of(B)
            return self(widened(node_of(A), right.ndim), right, **kwargs)

    @_dispatched
    def at(self, a: Any, indices: Any, b: ArrayLike = None, /) -> None:
        """Apply the function in place at some indices, once for each time that an index appears."""
        with called(f"{self.__name__}.at"):
            if isinstance(a, Tensor) and self._arity == 2 and b is not None:
                value = operand(b)
                types = loop(self._row, a.dtype, promotion_type(value))
                if len(set(types)) == 1 and _narrows(self._row, types[0], a.dtype):
                    return combine_at(a, indices, convert(value, a.dtype), self._numpy)
            call_numpy(self._numpy.at, a, indices, *([] if b is None else [b]))


def _narrows(row: Elementwise, wide: DType, dtype: DType) -> bool:
    """Whether operands may be cast to a result's dtype first, changing at most its last bits."""
    if wide == dtype:
        return row is not table.POW
    if kind(wide) == kind(dtype) == "f":
        return row in (table.ADD, table.SUBTRACT, table.MAXIMUM, table.MINIMUM)
    return {wide.kind, dtype.kind} <= {"i", "u"} and row in (*table.REGROUPED, table.SUBTRACT)


def reduce_into(
    name: str,
    row: Elementwise,
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: ArrayLike,
) -> Tensor:
    """A reduction, from the arguments that the user gave."""
    node, wanted = node_of(a), dtype_of(dtype)
    if wanted is None and row in table.REGROUPED and hasattr(out, "dtype"):
        wanted = promote(node.dtype, out.dtype)
    node = folding.reduce(name, row, node, axis, wanted, keepdims, initial, where)
    return deliver(name, node, out, "unsafe")
