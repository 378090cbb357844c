"""The attributes and protocols through which a program sees a tensor's memory."""

from __future__ import annotations

import inspect
import math
import operator
import sys
import weakref
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..ops.node import LARGE_SIZE
from ..runtime.interrupts import let_through
from ..runtime.types import Array, Shape
from . import above
from .callers import compiled_caller, is_subscripting
from .convertible import Convertible
from .deferral import demand
from .layout import Flags, strides
from .tracing import refuse_if_tracing
from .views import row_major

_dropped: dict[tuple[int, int], BaseException] = {}


def _call_site() -> tuple[int, int]:
    """Where the caller's caller is."""
    frame = sys._getframe(1).f_back
    return (id(frame), frame.f_lasti) if frame else (0, 0)


class Addressable(Convertible):
    """A handle whose bytes can be described, lent and reinterpreted, as an ndarray's can."""

    __slots__ = ("_addressed",)

    _addressed: Array
    """The loan whose address was last given out, since an address keeps nothing alive."""

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that all the elements take, once stored."""
        return self.size * self.dtype.itemsize

    @property
    def flags(self) -> Flags:
        """Whether the tensor is contiguous and writeable."""
        return Flags(self)

    def setflags(self, write: bool | None = None, align: Any = None, uic: Any = None) -> None:
        """Make this tensor, and views taken from it later, read-only or writeable again."""
        if uic:
            raise ValueError("cannot set WRITEBACKIFCOPY flag to True")
        if write is not None:
            self.flags.writeable = write

    @property
    def base(self) -> Self | None:
        """For a view, the tensor that owns its storage."""
        if self.flags.owndata:
            return None
        cell = self._cell
        owner: Self | None = cell.base() if cell.base else None
        if owner is None or owner._cell is not cell or owner is self:
            owner = self._on(cell)
            cell.base = weakref.ref(owner)
        return owner

    # Seeing the same memory otherwise

    def _become(self, other: Any, what: str) -> None:
        """Show what another tensor shows. Views taken earlier stay as they are."""
        refuse_if_tracing(f"changing an array's {what}")
        if self._scalar:
            raise AttributeError(f"a scalar's {what} can't be changed")
        if not isinstance(other, Addressable):
            raise TypeError(f"a tensor can't take this {what} in place: make a new array instead")
        if self.flags.owndata:
            for stage in other._stages:
                stage.owns = True
        self._show(other._cell, other._stages, other._shape, other._dtype, False)

    def _set_shape(self, shape: Any) -> None:
        reshaped = above.lt.reshape(self, shape)
        if reshaped._cell is not self._cell and not self._scalar:
            raise AttributeError(f"shape {shape} needs a copy of this view: use reshape")
        self._become(reshaped, "shape")

    def _set_dtype(self, dtype: Any) -> None:
        self._become(self.view(np.dtype(dtype)), "dtype")

    if not TYPE_CHECKING:
        shape = property(operator.attrgetter("_shape"), _set_shape, doc=Convertible.shape.__doc__)
        dtype = property(operator.attrgetter("_dtype"), _set_dtype, doc=Convertible.dtype.__doc__)

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes."""
        packed = self._is_lent_packed
        return tuple(row_major(self.shape, self.itemsize)) if packed else strides(self)

    @strides.setter
    def strides(self, steps: Any) -> None:
        steps = np.atleast_1d(steps).tolist()
        self._become(above.lt.lib.stride_tricks.as_strided(self, strides=steps), "strides")

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape in place, cutting the elements or adding zeros in memory order."""
        given = shape[0] if len(shape) == 1 else shape or None
        if given is None:
            return
        flags = self.flags
        if not (flags.c_contiguous or flags.f_contiguous):
            raise ValueError("resize only works on single-segment arrays")
        order = "C" if flags.c_contiguous else "F"
        wanted = above.lt.empty(given, self.dtype).shape
        flat, size = above.lt.ravel(self, order), math.prod(wanted)
        if size != self.size:
            if not flags.owndata:
                raise ValueError("cannot resize this array: it does not own its data")
            padded = above.lt.pad(flat[:size], (0, max(size - self.size, 0)))
            return self._become(padded.reshape(wanted, order=order).copy(order), "size")
        self._become(flat.reshape(wanted, order=order), "shape")

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """The same bytes in another dtype, or in a NumPy array of another class."""
        if inspect.isclass(dtype) and issubclass(dtype, above.lt.ndarray):
            dtype, type = None, dtype
        if type is None or type is above.lt.ndarray or type is above.lt.Tensor:
            return above.conversion.view(self, dtype)  # type: ignore[arg-type]
        return self._lend().view(self.dtype if dtype is None else dtype, type)

    def getfield(self, dtype: Any, offset: int = 0) -> Any:
        """Some of each element's bytes in another dtype, as NumPy's view of this memory."""
        return self._lend().getfield(dtype, offset)

    def setfield(self, value: Any, dtype: Any, offset: int = 0) -> None:
        """Write some of each element's bytes."""
        self._lend().setfield(value, dtype, offset)

    def byteswap(self, inplace: bool = False) -> Any:
        """The numbers with their bytes reversed, in a copy or in place."""
        if inplace:
            self._lend().byteswap(inplace)
            return self
        return above.fallback.call_numpy(operator.methodcaller("byteswap"), self)

    # Lending

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        demand((self,))
        copies = copy or (dtype is not None and dtype != self.dtype)
        source = self.numpy() if copies and not self._stages else self._converted()
        return np.array(source, dtype, copy=copy)

    def _converted(self) -> Array:
        """A loan for whoever is converting the tensor."""
        # f2py overwrites what it converts, even when told not to, unless that is read-only.
        overwrites = not self._scalar and type(compiled_caller()).__name__ == "fortran"
        # An index or an operand is let go at once, and a loan costs much more than a small copy.
        is_passing = 0 < self._size < LARGE_SIZE and is_subscripting()
        return self.numpy() if overwrites or is_passing else self._lend()

    def _described(self) -> Array:
        """A loan for one of the protocols that describe memory."""
        # They can't name bfloat16, and they give NumPy an array whose flags can't be set.
        caller = None if self._scalar else compiled_caller()
        if self.dtype.kind == "V" or (inspect.isbuiltin(caller) and caller.__module__ == "numpy"):
            raise AttributeError("this conversion of a tensor goes through __array__")
        return self._converted()

    @property
    def __array_struct__(self) -> Any:
        if _dropped and (error := _dropped.pop(_call_site(), None)):
            let_through(error)
        # NumPy takes this before `__array_interface__`, and the capsule keeps the loan alive.
        return self._described().__array_struct__

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if compiled_caller() is hasattr and self.dtype.kind != "V":
            # Libraries probe for it, which is no reason to compute anything.
            return {}
        self._addressed = self._described()
        # Given no strides, a consumer goes on to the buffer protocol, which Python 3.11 denies us.
        return self._addressed.__array_interface__ | {"strides": self._addressed.strides}

    def __buffer__(self, flags: int, /) -> memoryview:
        try:
            return self._converted().data
        except BaseException as error:
            # NumPy drops any error from here, even Ctrl-C, and goes on to `__array_struct__`.
            _dropped.clear()
            _dropped[_call_site()] = error
            raise

    @property
    def data(self) -> memoryview:
        """The tensor's memory, as a Python buffer."""
        return self._lend().data

    @property
    def ctypes(self) -> Any:
        """The tensor's memory, for `ctypes`."""
        self._addressed = self._lend()
        return self._addressed.ctypes
