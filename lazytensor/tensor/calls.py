"""Gives hot small calls of functions to NumPy, as `core` does operators. It is compiled too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..engine.costs import EAGER_SIZE, UNFUSED_SIZE
from ..ops.node import graph_lock
from ..runtime.places import RECORDED_PASSES
from ..runtime.sites import sites
from ..runtime.types import DTYPES
from ..statements import tape
from . import core, deferral, primitives, recorder
from .deferral import ARITHMETIC, FUNCTION, deferring
from .fields import WRITE, Core
from .heat import PLAIN, PROTOCOL
from .keeping import overwritten

Method = Callable[..., Any]
Bound = Any
Lazy = TypeVar("Lazy", bound=Method)
# Cython would take these builtins exactly, and calls.pxd gives C types in their place.
Word = int
Flag = bool
Kind = Any

NO_OUT = 1 << 30
"""The position of `out` in a function that has none."""

_LARGE, _MOST_OPERAND, _RECORDED = EAGER_SIZE, UNFUSED_SIZE, RECORDED_PASSES
_PLAIN, _PROTOCOL, _WRITE = PLAIN, PROTOCOL, WRITE
_lock, _ndarray, _REFUSED = graph_lock, np.ndarray, core.REFUSED
_DTYPES = frozenset(DTYPES)
_SCALARS = frozenset(dtype.type for dtype in DTYPES)


def function(kind: Kind, quick: Method, bound: Bound, out: Word, lazy: Lazy) -> Lazy:
    """A function, or with no `kind` a method, whose hot small calls are `quick`'s, from NumPy.

    `bound` says how large the work is: see `immediate`. `out` is that argument's position.
    """
    lazy = deferring(lazy, FUNCTION)

    def call(*args: Any, **kwargs: Any) -> Any:
        place = 0 if _is_taken(args) else core.hot_place(_PLAIN)
        if place:
            answer = at_once(kind or type(args[0]), quick, bound, out, args, kwargs, place)
            if answer is not None:
                return answer
            sites.latest = None
        return lazy(*args, **kwargs)

    return core.standing_for(lazy, call)


def writer(kind: Kind, write: Method, bound: Bound, lazy: Lazy) -> Lazy:
    """The same for a function that writes into its first argument, and returns nothing."""
    lazy = deferring(lazy, FUNCTION)

    def quick(*args: Any, **kwargs: Any) -> Any:
        write(*args, **kwargs)
        return args[0]

    def call(*args: Any, **kwargs: Any) -> Any:
        place = core.hot_place(_PLAIN)
        if place and args and type(args[0]) is (kind or type(args[0])):
            if at_once(type(args[0]), quick, bound, 0, args, kwargs, place) is not None:
                return None
            sites.latest = None
        return lazy(*args, **kwargs)

    quick.__name__, quick.writes_by = write.__name__, write  # type: ignore[attr-defined]
    return core.standing_for(lazy, call)


def on_base(quick: Method, bound: Bound, out: Word, lazy: Lazy) -> Lazy:
    """The same for a method of an object that shows a tensor, which it has as `base`."""

    def method(self: Any, *args: Any) -> Any:
        place, tensor = core.hot_place(_PLAIN), self.base
        if place:
            answer = at_once(type(tensor), quick, bound, out, (tensor, *args), {}, place)
            if answer is not None:
                return answer
            sites.latest = None
        return lazy(self, *args)

    return core.standing_for(lazy, method)


def ufunc_method(kind: Kind, name: str, bound: Bound, lazy: Lazy) -> Lazy:
    """The same for a method of an object that has one of NumPy's ufuncs as `_numpy`."""
    is_call = name == "__call__"
    arithmetic, other = deferring(lazy, ARITHMETIC), deferring(lazy, FUNCTION)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        place = 0 if _is_taken(args) else core.hot_place(_PLAIN)
        # The elements that `where` skips read as zeros, which they don't in NumPy.
        if place and "where" not in kwargs:
            quick = self._numpy if is_call else getattr(self._numpy, name)
            out = self._arity if is_call else 3
            answer = at_once(kind, quick, bound, out, args, kwargs, place)
            if answer is not None:
                return answer
        return (arithmetic if is_call and len(args) == self._arity else other)(
            self, *args, **kwargs
        )

    return core.standing_for(lazy, method)


def ufunc_protocol(operators: dict[Any, Method], lazy: Lazy) -> Lazy:
    """`__array_ufunc__`, through which the operators of NumPy's scalars and arrays come."""
    arithmetic, other = deferring(lazy, ARITHMETIC), deferring(lazy, FUNCTION)

    def method(self: Core, ufunc: Any, how: str, *args: Any, **kwargs: Any) -> Any:
        place = core.hot_place(_PROTOCOL)
        if place and how == "__call__" and list(kwargs) == ["out"] and _are_plain(kwargs["out"]):
            given = core.argument(type(self), args, [])
            if given is not _REFUSED:
                return ufunc(*given, **kwargs)
        elif place and how == "__call__" and not kwargs:
            # On two scalars, an operator takes a tenth of the ufunc's time.
            quick = operators.get(ufunc, ufunc) if args[0] is not self else ufunc
            answer = at_once(type(self), quick, None, len(args), args, kwargs, place)
            if answer is not None:
                return answer
        return (arithmetic if how == "__call__" else other)(self, ufunc, how, *args, **kwargs)

    return core.standing_for(lazy, method)


def function_protocol(form_of: Method, lazy: Lazy) -> Lazy:
    """`__array_function__`, which at a hot place calls our form of a function as the user would."""

    def call(self: Core, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        is_plain = len(types) == 1 and len(args) > 0 and args[0] is self
        form = form_of(function) if is_plain and core.hot_place(_PROTOCOL) else None
        return lazy(self, function, types, args, kwargs) if form is None else form(*args, **kwargs)

    return core.standing_for(lazy, call)


def _is_taken(args: Any) -> Flag:
    return len(args) > 0 and isinstance(args[0], Core) and deferral.takes(args[0])


def _are_plain(outputs: Any) -> Flag:
    """Whether the one output is NumPy's own small array, which is written at once anyway."""
    return len(outputs) == 1 and type(outputs[0]) is _ndarray and outputs[0].size < _LARGE


def _broadcast_size(arrays: list[Any]) -> float:
    if len(arrays) > 4:
        return float(np.broadcast(*arrays[1::2]).size)
    return primitives.spread(arrays[1], arrays[-1]) if arrays else 1


def at_once(
    kind: Kind, quick: Method, bound: Bound, out: Word, args: Any, kwargs: Any, place: Word
) -> Any:
    """NumPy's answer to a hot call, or `None` unless that is small."""
    if _is_taken(args):
        return None
    target: Any = args[out] if len(args) > out else kwargs.get("out") if kwargs else None
    written = None
    if target is not None:
        if type(target) is not kind:
            return None
        # The right to write is dear, and is not taken for work that will be found too large.
        if target._size >= _LARGE and not (bound is sparse_size and _are_few(kind, args, kwargs)):
            return None
        written = core.array_of(target, _WRITE)
        if written is None:
            return None
    arrays: list[Any] = []
    given = core.argument(kind, args, arrays)
    named = {}
    for name, value in kwargs.items():
        named[name] = core.argument(kind, value, arrays)
        if named[name] is _REFUSED or name == "device":
            return None
    if given is _REFUSED:
        return None
    try:
        size = _broadcast_size(arrays) if bound is None else bound(given, named, arrays[1::2])
        if size >= _LARGE or (not arrays and deferral.takes_new(size)):
            return None
        if written is None:
            found = quick(*given, **named)
            if type(found) is bool:
                return found
            answer = _received(kind, found, arrays, place)
            if answer is None:
                return None
            recorder.called(answer, quick, args, kwargs, place)
            return _repacked(found, answer) if type(answer) is tuple else answer
        recorder.touch(target)
        tape.settle()
        with _lock:
            if core.is_writable(target, written) and quick(*given, **named) is written:
                recorder.replaced(target, overwritten, (quick, out, *args), kwargs, place)
                return target
    except TypeError:
        # The lazy form takes the array API's keywords too, or else says what is wrong.
        pass
    return None


def _are_few(kind: Kind, args: Any, kwargs: Any) -> Flag:
    """Whether all but the first of some arguments are small."""
    arrays: list[Any] = []
    given = core.argument(kind, (*args[1:], *kwargs.values()), arrays)
    return given is not _REFUSED and total_size(given, kwargs, arrays[1::2]) < _LARGE


def _repacked(like: Any, parts: Any) -> Any:
    """Some results in a list or a tuple, named or not, as NumPy gave them."""
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)


def _received(kind: Kind, result: Any, arrays: list[Any], place: Word) -> Any:
    """A result as a tensor: an argument, a view of one, or a new one. Otherwise `None`."""
    if isinstance(result, (tuple, list)) and result:
        parts = [_received(kind, part, arrays, place) for part in result]
        return None if any([part is None for part in parts]) else tuple(parts)  # noqa: C419
    if type(result) is not _ndarray:
        return core.on_array(kind, result, None, place) if type(result) in _SCALARS else None
    if result.dtype not in _DTYPES:
        return None
    for k in range(0, len(arrays), 2):
        given, array = arrays[k], arrays[k + 1]
        if result is array or core.is_on(result, array):
            if type(given) is not kind or given._array is not array:
                return None
            if result.dtype != array.dtype:
                return None
            return (
                given
                if result is array
                else core.on_array(kind, result, core.memory_of(given), place)
            )
    dense = result.base is None or (result.flags.forc and result.flags.writeable)
    if not (dense or result.flags.writeable):
        return None
    return core.on_array(kind, result if dense else result.copy("K"), None, place)


def total_size(args: Any, kwargs: Any, arrays: list[Any]) -> float:
    """The size of work whose result is no larger than the arrays that it is given."""
    total = 0.0
    for array in arrays:
        total += primitives.size(array)
    # Each of many arrays would be a node, so what counts is how large one is.
    return total / max(len(arrays) - _RECORDED, 1)


def reduced_size(args: Any, kwargs: Any, arrays: list[Any]) -> float:
    """A reduction of a stored array to a scalar has nothing to fuse with, so it counts for less."""
    whole = not kwargs and len(args) == 1
    return total_size(args, kwargs, arrays) * (_LARGE / float(_MOST_OPERAND) if whole else 1)


def sparse_size(args: Any, kwargs: Any, arrays: list[Any]) -> float:
    """For a call that reads or writes only the places in its first array that the others pick."""
    is_first = len(args) > 0 and len(arrays) > 0 and args[0] is arrays[0]
    size = total_size(args, kwargs, arrays[1:] if is_first else arrays)
    for each in args:
        size += len(range(*each.indices(arrays[0].size))) if is_first and type(each) is slice else 0
    return size


def viewed_size(args: Any, kwargs: Any, arrays: list[Any]) -> float:
    """A view takes no work. What isn't one array has to be joined first."""
    return 0 if args and type(args[0]) is _ndarray else total_size(args, kwargs, arrays)


def reshaped_size(args: Any, kwargs: Any, arrays: list[Any]) -> float:
    """A reshape is sure to be a view if all is in row-major order."""
    is_plain = not kwargs and len(arrays) == 1 and str not in map(type, args)
    is_view = is_plain and arrays[0].flags.c_contiguous
    return (viewed_size if is_view else total_size)(args, kwargs, arrays)
