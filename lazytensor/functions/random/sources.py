"""What it takes for one of NumPy's sources of random numbers to take and give tensors."""

from __future__ import annotations

import copy
import functools
import sys
from abc import ABCMeta
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from ...engine.costs import EAGER_SIZE
from ...engine.history import note_again
from ...ops.node import LARGE_SIZE
from ...ops.origin import called
from ...runtime.errors import TraceError
from ...runtime.types import DTYPES, FLOAT64
from ...tensor import tracing
from ...tensor.callers import needs_ndarrays
from ...tensor.core import made
from ...tensor.heat import hot_place
from ...tensor.intake import adopt
from ...tensor.layout import following
from ...tensor.operands import is_foreign, node_of
from ...tensor.promotion import NUMBERS, WeakFloat
from ...tensor.tensor import Tensor
from ...tensor.trees import mapped
from ..dispatch.fallback import call_numpy
from .redrawing import redraw

S = TypeVar("S", bound="type[Source]")

_PLAIN = frozenset({*NUMBERS, Tensor, type(None), str, tuple, type, *map(type, DTYPES)})


class Mirror(ABCMeta):
    """A subclass of one of NumPy's classes, which counts NumPy's own instances among its own."""

    def __subclasscheck__(cls, subclass: type) -> bool:
        base: Any = cls.__base__
        return type.__subclasscheck__(cls if isinstance(base, Mirror) else base, subclass)

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), cls)


class Source:
    """A generator whose draws NumPy makes."""

    _numpy: Any
    """NumPy's own generator, on the same bits. Its methods call each other, and need ndarrays."""
    _born_in: tracing.Trace | None = None
    """The trace in which it was seeded, on whose every replay it would draw the same."""
    _kind: Any = np.random.RandomState
    """Makes a generator with the same methods, from a seed."""

    def _next(self) -> Any:
        """The generator that makes the next draw."""
        return self._numpy

    def _in_numpy(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if tracing.under_way:
            tracing.refuse_if_mapping()
            if tracing.current.get() not in (None, self._born_in):
                return self._replayed(name, args, kwargs)
        generator, given = self._next(), (*args, *kwargs.values())
        method = getattr(generator, name)
        if Tensor in map(type, given):
            if not (_only_reads(name, kwargs) and all(map(_is_few, given)) and hot_place(caller())):
                with called(f"random.{name}"):
                    return call_numpy(method, *args, **kwargs)
            args, kwargs = untensored((args, kwargs))
        again = redraw(generator, name, args, kwargs) if given else None
        found = method(*args, **kwargs)
        if type(found) is float:
            return found
        if _is_small(found) and _PLAIN.issuperset(map(type, given)) and (at := hot_place(caller())):
            return made(Tensor, found, at, again)
        if not _becomes_tensor(found, given):
            return found
        with called(f"random.{name}"):
            if found.ndim and found.flags.c_contiguous:
                return Tensor._of(note_again(adopt(found), again))
            return following(Tensor._of(node_of(found), np.isscalar(found)), found)

    def _replayed(self, name: str, args: Any, kwargs: Any) -> Tensor:
        """A stand-in for a draw that `jit` makes afresh on every call."""
        args, kwargs = copy.deepcopy(untensored((args, kwargs)))
        # A trial shows the shape and the dtype, and leaves the stream alone.
        method = getattr(type(self)._kind(0), name, None)
        trial = method and method(*args, **kwargs)
        weak = type(trial) is float and not is_library_calling()
        if not (weak or _becomes_tensor(trial, (*args, *kwargs.values()))):
            raise TraceError(f"this {name} can't be replayed by jit: call it outside the function")

        def draw() -> list[Any]:
            return [np.asarray(getattr(self._next(), name)(*args, **kwargs))]

        like = np.asarray(trial)
        (node,) = tracing.drawn(draw, [like.dtype], self._born_in, like.shape)
        return Tensor._of(WeakFloat(node, FLOAT64) if weak else node, np.isscalar(trial))


def drawing(name: str, original: Any) -> Callable[..., Any]:
    """The method of a `Source` that stands for one of NumPy's."""

    @functools.wraps(original, ("__name__", "__qualname__", "__doc__"), ())
    def method(self: Source, /, *args: Any, **kwargs: Any) -> Any:
        return self._in_numpy(name, *args, **kwargs)

    return method


def with_every_method(cls: S) -> S:
    """Give a class those of its NumPy base's methods that it doesn't define."""
    for name, original in vars(cls.__base__).items():
        if callable(original) and not name.startswith("_") and name not in vars(cls):
            setattr(cls, name, drawing(name, original))
    return cls


def untensored(value: Any) -> Any:
    """A seed or some arguments, with NumPy's array or scalar in place of each tensor."""
    return mapped(value, lambda leaf: leaf.numpy()[()] if isinstance(leaf, Tensor) else leaf)


def _only_reads(name: str, kwargs: dict[str, Any]) -> bool:
    """Whether a method surely writes into no argument. Some take `out` by position."""
    return not ("out" in kwargs or name in ("shuffle", "random") or name.startswith("standard"))


def _is_few(argument: Any) -> bool:
    return type(argument) is not Tensor or argument.size < LARGE_SIZE


def _is_small(found: Any) -> bool:
    is_array = type(found) is np.ndarray or isinstance(found, np.generic)
    return is_array and found.size < EAGER_SIZE and found.dtype in DTYPES and found.flags.forc


def _becomes_tensor(found: Any, given: tuple[Any, ...]) -> bool:
    """Whether a result is new numbers, made from no other library's array and for no library."""
    if not (type(found) is np.ndarray or isinstance(found, np.generic)):
        return False
    is_out = any(each is found for each in given)
    return not (is_out or is_foreign((found, *given)) or is_library_calling())


def caller() -> FrameType:
    """The frame that has asked for the draw."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame


def is_library_calling() -> bool:
    """Whether the draw is for a library, such as SciPy, that may hand it to compiled code."""
    return needs_ndarrays(caller())
