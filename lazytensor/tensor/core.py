"""Runs hot small work at once, in NumPy, with no nodes. The build compiles this module if it can.

A tensor that such work has made is only a NumPy array. It gets a cell when something lazy first
asks for one, and a lazy tensor gets an array when hot work first asks for that: see `hot`. Each
function here that makes a method takes the lazy method, which it calls in every other case.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..engine.costs import EAGER_SIZE
from ..ops.node import graph_lock
from ..runtime import places
from ..runtime.types import DTYPES
from . import primitives
from .heat import warm
from .tracing import under_way

Method = Callable[..., Any]
Lazy = TypeVar("Lazy", bound=Method)
# Cython would take these builtins exactly, and core.pxd gives C types in their place.
Word = int
Flag = bool
Kind = Any

STALE, READ, WRITE = 0, 1, 2
IS_COMPILED = not __file__.endswith(".py")

_LARGE = EAGER_SIZE
# Up to this many elements, stored operands may go to a call that has nothing to fuse with.
_MOST_OPERAND = 32 * EAGER_SIZE
_MOST_ITEMS = 256
_SUBSCRIPT = 1
_READ, _WRITE = READ, WRITE
_lock = graph_lock
_hot, _SLOT = places.hot, places.SLOTS - 1
_tracing = under_way
_ndarray = np.ndarray
_DTYPES = frozenset(DTYPES)
_NUMBERS = frozenset({bool, int, float, complex, *(dtype.type for dtype in DTYPES)})
_INERT = frozenset({type(None), type(...), slice, str, type, *map(type, DTYPES)})
_REFUSED: Any = object()


class Memory:
    """Host memory that hot work reaches through NumPy's views, with what it may do there."""

    __slots__ = ("__weakref__", "access", "array", "base", "cell", "thread")

    def __init__(self, array: Any, access: Word, cell: Any, base: Any) -> None:
        self.array = array
        self.access = access
        self.cell = cell
        self.base = base
        """A weak reference to the tensor that owns it, for the cell that it may yet get."""
        self.thread = primitives.thread()
        """The one thread that has used it, or 0."""


class Core:
    """A tensor's fields: a NumPy array or scalar, a view onto a cell, or both."""

    __slots__ = ("_array", "_evaluated", "_fields", "_memory", "_place", "_size")

    _array: Any
    _memory: Memory | None
    """`None` beside an array if that is a scalar, or is the tensor's alone."""
    _fields: Any
    """The cell, the stages, the shape, the dtype and whether it is a scalar."""
    _evaluated: Any
    """A view's own evaluated node, after the version of the cell that it shows, with a claim."""
    _place: Word
    _size: Word

    def _show(self, cell: Any, stages: Any, shape: Any, dtype: Any, scalar: bool) -> Any:
        """Become a view onto a cell."""
        self._fields = cell, stages, shape, dtype, scalar
        self._array = self._memory = self._evaluated = None
        self._size = math.prod(shape)
        return self

    def _record(self) -> Any:
        """The fields of a tensor that has only had an array."""
        raise NotImplementedError

    def _expose(self, access: Word, buying: Flag) -> Any:
        """A lazy tensor's array, if hot work may have it."""
        raise NotImplementedError

    @property
    def _cell(self) -> Any:
        return (self._fields or self._record())[0]

    @property
    def _stages(self) -> Any:
        return (self._fields or self._record())[1]

    @property
    def _shape(self) -> Any:
        return self._array.shape if self._fields is None else self._fields[2]

    @property
    def _dtype(self) -> Any:
        return self._array.dtype if self._fields is None else self._fields[3]

    @property
    def _scalar(self) -> Any:
        """Whether it stands for a NumPy scalar: it then has no views, and `+=` rebinds it."""
        return type(self._array) is not _ndarray if self._fields is None else self._fields[4]


def _hot_place(depth: Word, salt: Word) -> Word:
    """The key of the caller's place if that is hot, and otherwise 0."""
    key = primitives.position(depth) + salt
    if _tracing:
        return 0
    known = _hot[key & _SLOT]
    if known == key or warm(key, primitives.caller(depth), salt == _SUBSCRIPT):
        return key
    return 0


def _size_of(array: Any) -> Word:
    return primitives.size(array) if type(array) is _ndarray else 1


def _made(kind: Kind, array: Any, memory: Memory | None, place: Word) -> Core:
    tensor: Core = primitives.blank(Core, kind)
    tensor._array = array
    tensor._memory = memory
    tensor._fields = None
    tensor._place = place
    tensor._size = _size_of(array)
    return tensor


def made(kind: Kind, array: Any) -> Any:
    """A tensor on a NumPy scalar, or on a dense array that nothing else holds."""
    return _made(kind, array, None, 0)


def _array_of(tensor: Core, access: Word, buying: Flag) -> Any:
    memory = tensor._memory
    if memory is not None:
        if memory.thread != primitives.thread():
            memory.thread = 0
        if memory.access < access:
            return tensor._expose(access, buying)
    return tensor._expose(access, buying) if tensor._array is None else tensor._array


def _memory_of(tensor: Core) -> Memory | None:
    """The memory that a tensor is about to share with a view."""
    if tensor._memory is None and type(tensor._array) is _ndarray:
        with _lock:
            if tensor._memory is None:
                tensor._memory = Memory(tensor._array, _WRITE, None, weakref.ref(tensor))
    return tensor._memory


def _operand(kind: Kind, value: Any, most: Word) -> Any:
    """A number or an array of fewer than `most` elements as NumPy takes it, or else `None`."""
    if type(value) is kind:
        tensor: Core = value
        return _array_of(tensor, _READ, False) if tensor._size < most else None
    if type(value) is float or type(value) is int or type(value) in _NUMBERS:
        return value
    plain = type(value) is _ndarray and value.size < most and value.dtype in _DTYPES
    return value if plain else None


def _argument(kind: Kind, value: Any, arrays: list[Any]) -> Any:
    """Any argument as NumPy takes it, or `_REFUSED`. Arrays join a list, after their tensors."""
    if type(value) is int or type(value) in _INERT:
        return value
    if (type(value) is tuple or type(value) is list) and len(value) <= _MOST_ITEMS:
        items = []
        for item in value:
            plain = _argument(kind, item, arrays)
            if plain is _REFUSED:
                return plain
            items.append(plain)
        return tuple(items) if type(value) is tuple else items
    plain = _operand(kind, value, _MOST_OPERAND)
    if type(plain) is _ndarray:
        arrays.append(value)
        arrays.append(plain)
    return _REFUSED if plain is None else plain


def _is_writable(tensor: Core, array: Any) -> Flag:
    """Whether an array that was writable still is. The caller holds the graph lock."""
    return tensor._array is array and (tensor._memory is None or tensor._memory.access == _WRITE)


def _is_spread(mine: Any, theirs: Any) -> Flag:
    """Whether two small operands broadcast to a large result."""
    if type(mine) is not _ndarray or type(theirs) is not _ndarray:
        return False
    return primitives.spread(mine, theirs) >= _LARGE


def _as(lazy: Lazy, method: Any) -> Lazy:
    """A method that stands in for a lazy one, under its name and with its docstring."""
    method.__name__, method.__doc__ = lazy.__name__, lazy.__doc__
    return method  # type: ignore[no-any-return]


def binary(function: Method, lazy: Lazy, reflected: bool = False) -> Lazy:
    """The method for an elementwise operator."""

    def method(self: Core, other: Any) -> Any:
        place = _hot_place(0, 0) if self._size < _LARGE else 0
        theirs = _operand(type(self), other, _LARGE) if place else None
        mine = None if theirs is None else _array_of(self, _READ, False)
        if mine is None or _is_spread(mine, theirs):
            return lazy(self, other)
        result = function(theirs, mine) if reflected else function(mine, theirs)
        return _made(type(self), result, None, place)

    return _as(lazy, method)


def in_place(function: Method, lazy: Lazy) -> Lazy:
    """The method for an operator such as `+=`."""

    def method(self: Core, other: Any) -> Any:
        place = _hot_place(0, 0) if self._size < _LARGE else 0
        theirs = _operand(type(self), other, _LARGE) if place else None
        mine = None if theirs is None else _array_of(self, _WRITE, False)
        if type(mine) is _ndarray:
            with _lock:
                if _is_writable(self, mine):
                    function(mine, theirs)
                    return self
        elif mine is not None:
            return _made(type(self), function(mine, theirs), None, place)
        return lazy(self, other)

    return _as(lazy, method)


def unary(function: Method, lazy: Lazy) -> Lazy:
    """The method for an operator of one operand."""

    def method(self: Core) -> Any:
        place = _hot_place(0, 0) if self._size < _LARGE else 0
        mine = _array_of(self, _READ, False) if place else None
        return lazy(self) if mine is None else _made(type(self), function(mine), None, place)

    return _as(lazy, method)


def matrix_product(lazy: Lazy) -> Lazy:
    """The method for `@`."""

    def method(self: Core, other: Any) -> Any:
        place = _hot_place(0, 0) if self._size < _MOST_OPERAND else 0
        theirs = _operand(type(self), other, _MOST_OPERAND) if place else None
        mine = _array_of(self, _READ, False) if type(theirs) is _ndarray else None
        if type(mine) is not _ndarray or product_size(mine, theirs) >= _LARGE:
            return lazy(self, other)
        return _made(type(self), mine @ theirs, None, place)

    return _as(lazy, method)


def product_size(left: Any, right: Any) -> Word:
    """At most how many elements the matrix product of two arrays has."""
    inner = primitives.last_extent(left) if right.ndim else 1
    return primitives.size(left) * primitives.size(right) // (inner * inner or 1)


def converter(function: Method, lazy: Lazy) -> Lazy:
    """The method that makes a Python number of a scalar."""

    def method(self: Core) -> Any:
        known = self._array is not None and type(self._array) is not _ndarray
        return function(self._array) if known else lazy(self)

    return _as(lazy, method)


def _key(kind: Kind, key: Any, arrays: list[Any]) -> Any:
    if type(key) is not tuple:
        return _argument(kind, key, arrays)
    for part in key:
        if type(part) is not int and type(part) is not slice:
            return _argument(kind, key, arrays)
    return key


def _picked_size(array: Any, arrays: list[Any]) -> int:
    """At most how many elements some index arrays pick from an array."""
    indices = arrays[1::2]
    if len(indices) == 1 and indices[0].dtype.kind == "b":
        return int(array.size)
    shapes = {index.shape for index in indices}
    count = indices[0].size if len(shapes) == 1 else math.prod([index.size for index in indices])
    return int(count * math.prod(sorted(array.shape)[: max(array.ndim - len(indices), 0)]))


def getter(lazy: Lazy) -> Lazy:
    """`__getitem__`."""

    def method(self: Core, key: Any) -> Any:
        place = _hot_place(0, _SUBSCRIPT)
        array = _array_of(self, _READ, True) if place else None
        if type(array) is not _ndarray:
            return lazy(self, key)
        if type(key) is int or type(key) is slice:
            found, viewed = array[key], True
        else:
            arrays: list[Any] = []
            plain = _key(type(self), key, arrays)
            if plain is _REFUSED or (arrays and _picked_size(array, arrays) >= _LARGE):
                return lazy(self, key)
            found = array[plain]
            viewed = type(found) is _ndarray and _is_on(found, array)
        if type(found) is not _ndarray or not viewed:
            return _made(type(self), found, None, place)
        view = _made(type(self), found, _memory_of(self), place)
        if view._size >= _LARGE or self._array is not array:
            places.chill(place)
            return lazy(self, key)
        return view

    return _as(lazy, method)


def _is_on(found: Any, array: Any) -> Flag:
    """Whether a result is a view of an array. NumPy gives a view the base of what it views."""
    base = found.base
    return base is not None and (base is array or base is array.base)


def setter(lazy: Lazy) -> Lazy:
    """`__setitem__`."""

    def method(self: Core, key: Any, value: Any) -> None:
        if _hot_place(0, _SUBSCRIPT):
            arrays: list[Any] = []
            plain = key if type(key) is int else _key(type(self), key, arrays)
            given = _operand(type(self), value, _LARGE)
            if given is None and (type(value) is list or type(value) is tuple):
                given = _argument(type(self), value, [])
            if plain is not _REFUSED and given is not None and given is not _REFUSED:
                array = _array_of(self, _WRITE, True)
                if type(array) is _ndarray and (
                    self._size < _LARGE
                    or (_picked_size(array, arrays) if arrays else _size_of(array[plain])) < _LARGE
                ):
                    with _lock:
                        if _is_writable(self, array):
                            array[plain] = given
                            return
        lazy(self, key, value)

    return _as(lazy, method)


def spread(args: Any, kwargs: dict[str, Any], arrays: list[Any]) -> Any:
    """The `bound` of a function whose arrays broadcast together."""
    if len(arrays) > 2:
        return np.broadcast(*arrays).size
    return primitives.spread(arrays[0], arrays[-1]) if arrays else 1


def at_once(
    kind: Kind, function: Method, bound: Method, out: Word, args: Any, kwargs: dict[str, Any]
) -> Any:
    """NumPy's answer to a call by the caller's caller, or `None` unless it is hot and small.

    `bound` says from NumPy's arguments how large the work is. `out` is that argument's position.
    """
    place = _hot_place(1, 0)
    if not place or "device" in kwargs:
        return None
    target: Any = args[out] if len(args) > out else kwargs.get("out") if kwargs else None
    written = None
    if target is not None:
        written = _array_of(target, _WRITE, False) if type(target) is kind else None
        if written is None:
            return None
    arrays: list[Any] = []
    given = _argument(kind, args, arrays)
    named = {}
    for name, value in kwargs.items():
        named[name] = _argument(kind, value, arrays)
        if named[name] is _REFUSED:
            return None
    try:
        if given is _REFUSED or bound(given, named, arrays[1::2]) >= _LARGE:
            return None
        if written is None:
            return _received(kind, function(*given, **named), arrays, place)
        with _lock:
            if _is_writable(target, written):
                function(*given, **named)
                return target
    except TypeError:
        # The lazy form takes the array API's keywords too, or else says what is wrong.
        pass
    return None


def _received(kind: Kind, result: Any, arrays: list[Any], place: Word) -> Any:
    """A result as a tensor: an argument, a view of one, or a new one. Otherwise `None`."""
    if type(result) is tuple:
        parts = [_received(kind, part, arrays, place) for part in result]
        return None if any([part is None for part in parts]) else tuple(parts)  # noqa: C419
    if type(result) is not _ndarray:
        ours = isinstance(result, np.generic) and result.dtype in _DTYPES
        return _made(kind, result, None, place) if ours else None
    if result.dtype not in _DTYPES:
        return None
    for k in range(0, len(arrays), 2):
        argument, array = arrays[k], arrays[k + 1]
        if result is array or _is_on(result, array):
            if type(argument) is not kind or argument._array is not array:
                return None
            return argument if result is array else _made(kind, result, _memory_of(argument), place)
    dense = result.base is None or result.flags.forc
    return _made(kind, result, None, place) if dense else None
