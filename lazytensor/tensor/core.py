"""Runs hot small operators and subscripts in NumPy, with no nodes. The build compiles it if it can.

A tensor that such work has made is only a NumPy array. It gets a cell when something lazy first
asks for one, and a lazy tensor gets an array when hot work first asks for that: see `hot`. Each
function here that makes a method takes the lazy method, which it calls in every other case.
"""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..engine.costs import EAGER_SIZE, UNFUSED_SIZE
from ..ops.node import graph_lock
from ..runtime import places
from ..runtime.sites import sites
from ..runtime.types import DTYPES
from ..statements import tape
from . import deferral, primitives, recorder
from .deferral import ARITHMETIC, FUNCTION, GET, MOST_DEPTH, SET, deferring
from .fields import READ, WRITE, Core, Memory, computed
from .heat import PLAIN, SUBSCRIPT, picked_size, warm
from .tracing import under_way

Method = Callable[..., Any]
Lazy = TypeVar("Lazy", bound=Method)
# Cython would take these builtins exactly, and core.pxd gives C types in their place.
Word = int
Flag = bool
Kind = Any

IS_COMPILED = not __file__.endswith(".py")

_LARGE = EAGER_SIZE
_MOST_OPERAND = UNFUSED_SIZE
_MOST_ITEMS, _MOST_DEPTH = 256, MOST_DEPTH
_PLAIN, _SUBSCRIPT = PLAIN, SUBSCRIPT
_READ, _WRITE, _ARITHMETIC, _GET = READ, WRITE, ARITHMETIC, GET
_lock = graph_lock
_hot, _SLOT = places.hot, places.SLOTS - 1
_tracing = under_way
_ndarray = np.ndarray
_DTYPES = frozenset(DTYPES)
_SCALARS = frozenset(dtype.type for dtype in DTYPES)
_NUMBERS = _SCALARS | {bool, int, float, complex}
_INERT = frozenset({type(None), type(...), slice, str, type, *map(type, DTYPES)})
_REFUSED = REFUSED = object()
_NONE: dict[str, Any] = {}


def hot_place(way: Word) -> Word:
    """The key of the caller's place if that is hot, and otherwise 0."""
    key = primitives.position() + (way == _SUBSCRIPT)
    if _tracing:
        return 0
    known = _hot[key & _SLOT]
    if known == key:
        return key
    is_cold = known == -key or deferral.is_named()
    return 0 if is_cold or not warm(key, primitives.caller(), way) else key


def _size_of(array: Any) -> Word:
    return primitives.size(array) if type(array) is _ndarray else 1


def on_array(kind: Kind, array: Any, memory: Memory | None, place: Word) -> Core:
    tensor: Core = primitives.blank(Core, kind)
    tensor._array = array
    tensor._memory = memory
    tensor._fields = tensor._term = None
    tensor._place, tensor._step = place, 0
    tensor._size = _size_of(array)
    return tensor


def made(kind: Kind, array: Any, place: Word, again: Any = None) -> Any:
    """A tensor on a NumPy scalar, or on a dense array that nothing else holds.

    `again`, if there is one, gives the same values whenever it is called.
    """
    return recorder.given(on_array(kind, array, None, place), again, place)


def element(kind: Kind, scalar: Any, step: Word, offset: Word) -> Any:
    """A tensor on the element that lies so many bytes into the array of a step."""
    return recorder.element(on_array(kind, scalar, None, 0), step, offset)


def array_of(tensor: Core, access: Word) -> Any:
    computed(tensor)
    memory = tensor._memory
    if memory is not None:
        if memory.thread != primitives.thread():
            memory.thread = 0
        if memory.access < access:
            return _exposed(tensor, access)
    return _exposed(tensor, access) if tensor._array is None else tensor._array


def _exposed(tensor: Core, access: Word) -> Any:
    return None if deferral.is_awaited(tensor) else tensor._expose(access)


def memory_of(tensor: Core) -> Memory | None:
    """The memory that a tensor is about to share with a view."""
    if tensor._memory is None and type(tensor._array) is _ndarray:
        with _lock:
            if tensor._memory is None:
                memory: Memory = Memory(tensor._array, _WRITE, None, weakref.ref(tensor))
                memory.step = tensor._step
                tensor._memory = memory
    return tensor._memory


def _operand(kind: Kind, value: Any, most: Word) -> Any:
    """A number or an array of fewer than `most` elements as NumPy takes it, or else `None`."""
    if type(value) is kind:
        tensor: Core = value
        return array_of(tensor, _READ) if tensor._size < most else None
    if type(value) is float or type(value) is int or type(value) in _NUMBERS:
        return value
    plain = type(value) is _ndarray and value.size < most and value.dtype in _DTYPES
    return value if plain else None


def argument(kind: Kind, value: Any, arrays: list[Any], depth: Word = 0) -> Any:
    """Any argument as NumPy takes it, or `_REFUSED`. Arrays join a list, after their tensors."""
    if type(value) is int or type(value) in _INERT:
        return value
    if type(value) is tuple or type(value) is list:
        if depth > _MOST_DEPTH or (len(value) > _MOST_ITEMS and type(value[-1]) in _NUMBERS):
            return _REFUSED
        items = []
        for item in value:
            plain = argument(kind, item, arrays, depth + 1)
            if plain is _REFUSED:
                return plain
            items.append(plain)
        return tuple(items) if type(value) is tuple else items
    plain = _operand(kind, value, _MOST_OPERAND)
    if type(plain) is _ndarray:
        arrays.append(value)
        arrays.append(plain)
    return _REFUSED if plain is None else plain


def is_writable(tensor: Core, array: Any) -> Flag:
    """Whether an array that was writable still is. No other thread may run before the write."""
    return tensor._array is array and (tensor._memory is None or tensor._memory.access == _WRITE)


def _is_spread(mine: Any, theirs: Any) -> Flag:
    """Whether two small operands broadcast to a large result."""
    if type(mine) is not _ndarray or type(theirs) is not _ndarray:
        return False
    return primitives.spread(mine, theirs) >= _LARGE


def standing_for(lazy: Lazy, method: Any) -> Lazy:
    """A function that stands in for a lazy one, under its name and with its docstring."""
    return functools.update_wrapper(method, lazy)  # type: ignore[return-value]


def _applied(tensor: Core, values: Any, how: Any, first: Any, second: Any, place: Word) -> Any:
    """The recorded result of a function of one or two operands."""
    return recorder.checked(on_array(type(tensor), values, None, place), how, first, second, place)


def plain(lazy: Lazy) -> Lazy:
    """A function that is never hot. Compiled code in front of it ends its errors' tracebacks."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return lazy(*args, **kwargs)

    return standing_for(lazy, call) if IS_COMPILED else lazy


def binary(symbol: Method, lazy: Lazy, reflected: bool = False) -> Lazy:
    """The method for an elementwise operator."""
    building, lazy = lazy, deferring(lazy, ARITHMETIC)

    def method(self: Core, other: Any) -> Any:
        if deferral.takes(self):
            return deferral.deferred(building, _ARITHMETIC, (self, other), None)
        place = hot_place(_PLAIN) if self._size < _LARGE else 0
        theirs = _operand(type(self), other, _LARGE) if place else None
        mine = None if theirs is None else array_of(self, _READ)
        if mine is None or _is_spread(mine, theirs):
            return lazy(self, other)
        if reflected:
            return _applied(self, symbol(theirs, mine), symbol, other, self, place)
        return _applied(self, symbol(mine, theirs), symbol, self, other, place)

    return standing_for(lazy, method)


def in_place(symbol: Method, lazy: Lazy) -> Lazy:
    """The method for an operator such as `+=`."""
    pure, lazy = getattr(operator, f"__{symbol.__name__[1:]}__"), deferring(lazy, ARITHMETIC)

    def method(self: Core, other: Any) -> Any:
        place = hot_place(_PLAIN) if self._size < _LARGE else 0
        theirs = _operand(type(self), other, _LARGE) if place else None
        mine = None if theirs is None else array_of(self, _WRITE)
        if type(mine) is _ndarray:
            recorder.touch(self)
            tape.settle()
            with _lock:
                if is_writable(self, mine):
                    symbol(mine, theirs)
                    recorder.updated(self, pure, other, place)
                    return self
        elif mine is not None:
            return _applied(self, symbol(mine, theirs), pure, self, other, place)
        return lazy(self, other)

    return standing_for(lazy, method)


def unary(symbol: Method, lazy: Lazy) -> Lazy:
    """The method for an operator of one operand."""
    lazy = deferring(lazy, ARITHMETIC)

    def method(self: Core) -> Any:
        place = hot_place(_PLAIN) if self._size < _LARGE else 0
        mine = array_of(self, _READ) if place else None
        if mine is None:
            return lazy(self)
        return _applied(self, symbol(mine), symbol, self, recorder.NOTHING, place)

    return standing_for(lazy, method)


def matrix_product(lazy: Lazy) -> Lazy:
    """The method for `@`."""
    lazy = deferring(lazy, FUNCTION)

    def method(self: Core, other: Any) -> Any:
        place = hot_place(_PLAIN) if self._size < _MOST_OPERAND else 0
        theirs = _operand(type(self), other, _MOST_OPERAND) if place else None
        mine = array_of(self, _READ) if type(theirs) is _ndarray else None
        if type(mine) is not _ndarray or product_size(mine, theirs) >= _LARGE:
            return lazy(self, other)
        return _applied(self, mine @ theirs, operator.matmul, self, other, place)

    return standing_for(lazy, method)


def product_size(left: Any, right: Any) -> Word:
    """At most how many elements the matrix product of two arrays has, or of vectors reads."""
    # Two long vectors may fuse with what made them, and would set BLAS's threads spinning.
    if primitives.rank(left) == 1 == primitives.rank(right):
        return primitives.size(left)
    inner = primitives.last_extent(left) if right.ndim else 1
    if not inner:
        return min(math.prod(filter(None, left.shape + right.shape)), _LARGE)
    return primitives.size(left) * primitives.size(right) // (inner * inner)


def converter(symbol: Method, lazy: Lazy) -> Lazy:
    """The method that makes a Python number of a scalar."""

    def method(self: Core) -> Any:
        known = self._array is not None and type(self._array) is not _ndarray
        return symbol(self._array) if known else lazy(self)

    return standing_for(lazy, method)


def _key(kind: Kind, key: Any, arrays: list[Any]) -> Any:
    if type(key) is not tuple:
        return argument(kind, key, arrays)
    for part in key:
        if type(part) is not int and type(part) is not slice:
            return argument(kind, key, arrays)
    return key


def getter(lazy: Lazy, iterating: Flag = False) -> Lazy:
    """`__getitem__`, or the same for a step of an iterator, which can't be half of a swap."""
    building, lazy = lazy, deferring(lazy, GET)

    def method(self: Core, key: Any) -> Any:
        if deferral.takes(self):
            return deferral.deferred(building, _GET, (self, key), None)
        place = hot_place(_PLAIN if iterating else _SUBSCRIPT)
        array = array_of(self, _READ) if place else None
        if type(array) is not _ndarray:
            sites.latest = None
            found = lazy(self, key)
            if place and found._size < _LARGE <= self._size and not deferral.is_awaited(found):
                array = self._expose(_READ, True)
            if type(array) is not _ndarray:
                return found
        if type(key) is int or type(key) is slice:
            found, viewed = array[key], True
        else:
            arrays: list[Any] = []
            plain = _key(type(self), key, arrays)
            if plain is _REFUSED or (arrays and picked_size(array, plain) >= _LARGE):
                return lazy(self, key)
            found = array[plain]
            viewed = type(found) is _ndarray and is_on(found, array)
        if type(found) is not _ndarray or not viewed:
            result = on_array(type(self), found, None, place)
            return recorder.called(result, operator.getitem, (self, key), _NONE, place)
        view = on_array(type(self), found, memory_of(self), place)
        if view._size >= _MOST_OPERAND or self._array is not array:
            return lazy(self, key)
        return view

    return standing_for(lazy, method)


def is_on(found: Any, array: Any) -> Flag:
    """Whether a result is a view of an array. NumPy gives a view the base of what it views."""
    base = found.base
    return base is not None and (base is array or base is array.base)


def setter(lazy: Lazy) -> Lazy:
    """`__setitem__`."""
    lazy = deferring(lazy, SET)

    def method(self: Core, key: Any, value: Any) -> None:
        place = hot_place(_SUBSCRIPT)
        if place:
            arrays: list[Any] = []
            plain = key if type(key) is int else _key(type(self), key, arrays)
            given = _operand(type(self), value, _LARGE)
            if given is None and (type(value) is list or type(value) is tuple):
                given = argument(type(self), value, [])
            if plain is not _REFUSED and given is not None and given is not _REFUSED:
                array = array_of(self, _WRITE)
                if type(array) is _ndarray:
                    recorder.touch(self)
                tape.settle()
                if type(array) is _ndarray and (
                    self._size < _LARGE
                    or (picked_size(array, plain) if arrays else _size_of(array[plain])) < _LARGE
                ):
                    with _lock:
                        if is_writable(self, array):
                            array[plain] = given
                            part = None if arrays else _part(array, plain, value)
                            recorder.stored(self, key, part, value, place)
                            return
        # Hot work doesn't tell `sites` that the last lazy run of a call is over.
        sites.latest = None
        lazy(self, key, value)

    return standing_for(lazy, method)


def _part(array: Any, key: Any, value: Any) -> Any:
    """The view that a write of a number or an array has gone into, if it has been a view."""
    parts = key if type(key) is tuple else (key,)
    part = array[parts if ... in parts else (*parts, ...)]
    return part if is_on(part, array) and type(value) not in (list, tuple) else None
