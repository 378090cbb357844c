"""A row of the elementwise table, as an object like NumPy's ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops import table
from ...ops.node import Op
from ...ops.origin import called, operation
from ...ops.pointwise import Cond, broadcast_shapes, cast
from ...ops.table import Elementwise
from ...runtime.types import DType, is_half
from ...tensor.indexing import combine_at
from ...tensor.intake import constant
from ...tensor.operands import node_of, operand
from ...tensor.operators import prefix
from ...tensor.positions import widened
from ...tensor.promotion import Operand, apply, check_cast, convert, loop, promote, promotion_type
from ...tensor.tensor import Tensor, result
from ...tensor.writes import write_output
from ..arguments import ArrayLike, Axes, DTypeLike, axis_of, deliver, dtype_of
from ..dispatch.fallback import call_numpy
from ..reductions import folding


class Ufunc:
    """An elementwise function. Attributes such as `nin` and `identity` are those of NumPy's."""

    def __init__(self, row: Elementwise, summary: str) -> None:
        self._row = row
        self._numpy: Any = row.function
        self._arity: int = self.nin
        self.__name__ = row.name

        def plain(*args: ArrayLike) -> Tensor:
            return result(apply(row, *map(operand, args)))

        plain.__name__ = row.name
        self._plain = operation(plain)
        self._of_array: Callable[[Tensor], Tensor] = prefix(row)
        self.__doc__ = f"{summary} Takes NumPy's `out`, `where`, `dtype` and `casting`."

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._numpy, name)

    def __repr__(self) -> str:
        return f"<lazy ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Ufunc, (self._row, "")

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
        if len(args) != self._arity:
            if len(args) != self._arity + 1 or out is not None:
                raise TypeError(f"{self.__name__} takes {self._arity} operands, not {len(args)}")
            args, out = args[:-1], args[-1]
        if out is None and where is True and dtype is None and casting == "same_kind":
            if self._arity == 1 and type(args[0]) is Tensor and args[0]._shape:
                return self._of_array(args[0])
            return self._plain(*args)
        (out,) = out if isinstance(out, tuple) else (out,)
        with called(self.__name__):
            node = self._typed([*map(operand, args)], dtype_of(dtype), casting)
            if where is not True:
                node = self._masked(node, where, out, casting)
            if out is None:
                return result(node)
            write_output(self.__name__, out, node, casting)
        return out  # type: ignore[no-any-return]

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

    def _masked(self, node: Op, where: ArrayLike, out: Any, casting: str) -> Op:
        """The result where a mask holds, and elsewhere what `out` has, or zero."""
        before = constant(0, node.dtype) if out is None else node_of(out)
        check_cast(self.__name__, node.dtype, before.dtype, casting)
        shape = broadcast_shapes(self.__name__, node.shape, before.shape, np.shape(where))
        return Cond(folding.mask_of(self.__name__, where, shape), cast(node, before.dtype), before)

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
        if self._row not in folding.IDENTITIES:
            options = {"out": out, "keepdims": keepdims, "where": where}
            options |= {} if initial is None else {"initial": initial}
            return call_numpy(self._numpy.reduce, array, axis, dtype, **options)  # type: ignore[no-any-return]
        name = f"{self.__name__}.reduce"
        with called(name):
            return reduce_into(name, self._row, array, axis, dtype, out, keepdims, initial, where)

    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Any = None
    ) -> Tensor:
        """The running results along an axis."""
        (out,) = out if isinstance(out, tuple) else (out,)
        if self._row not in folding.IDENTITIES:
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

    def reduceat(self, array: ArrayLike, indices: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        """Reduce between consecutive indices. This runs in NumPy."""
        return call_numpy(self._numpy.reduceat, array, indices, *args, **kwargs)

    def outer(self, A: ArrayLike, B: ArrayLike, /, **kwargs: Any) -> Tensor:
        """The function of every pair of one element from `A` and one from `B`."""
        if self._arity != 2:
            raise ValueError(f"{self.__name__}.outer needs a function of two operands")
        with called(f"{self.__name__}.outer"):
            right = node_of(B)
            return self(widened(node_of(A), right.ndim), right, **kwargs)

    def at(self, a: Any, indices: Any, b: ArrayLike = None, /) -> None:
        """Apply the function in place at some indices, once for each time that an index appears."""
        if isinstance(a, Tensor) and self._arity == 2 and b is not None:
            with called(f"{self.__name__}.at"):
                value = operand(b)
                types = loop(self._row, a.dtype, promotion_type(value))
                if set(types) == {a.dtype} and self._row is not table.POW:
                    return combine_at(a, indices, convert(value, a.dtype), self._numpy)
        call_numpy(self._numpy.at, a, indices, *([] if b is None else [b]))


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
    if wanted is None and row in (table.ADD, table.MULTIPLY) and hasattr(out, "dtype"):
        wanted = promote(node.dtype, out.dtype)
    node = folding.reduce(name, row, node, axis, wanted, keepdims, initial, where)
    return deliver(name, node, out, "unsafe")
