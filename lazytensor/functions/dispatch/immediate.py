"""Lets a hot place call a function in NumPy at once, if its work is small."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ...runtime.places import RECORDED_PASSES
from ...tensor import calls, core, lane
from ...tensor.deferral import FUNCTION, deferring
from ...tensor.tensor import Tensor
from ...tensor.tracing import under_way
from ...tensor.trees import leaves
from ..sorting.ordering import _argsort, _sort
from .bounds import BOUNDS, WRITERS, Bound, Learnt

F = TypeVar("F", bound=Callable[..., Any])
_LONG_ROW = 1024


def _by_method(name: str) -> Callable[..., Any]:
    """An array's method takes half as long as the function that would call it."""
    method, function = getattr(np.ndarray, name), getattr(np, name)
    return lambda a, *args, **kwargs: (method if type(a) is np.ndarray else function)(
        a, *args, **kwargs
    )


def _stable(function: Callable[..., Any], routine: Callable[..., Any]) -> Callable[..., Any]:
    """One of NumPy's sorts, always stable. On long rows the lazy form's `routine` is quicker."""

    def sort(a: Any, axis: Any = -1, *, kind: Any = None, stable: Any = None) -> Any:
        if kind not in (None, "stable") or (kind and stable is not None):
            raise TypeError("the lazy form checks any other kind")
        is_plain = type(a) is np.ndarray and a.dtype.char in "iIlLfd" and a.flags.c_contiguous
        if is_plain and axis in (-1, a.ndim - 1) and a.size > 1 and a.shape[-1] >= _LONG_ROW:
            return routine(np, a).copy()
        return function(a, axis, kind="stable")

    return sort


def _clip(*args: Any, **kwargs: Any) -> Any:
    if "where" in kwargs:
        raise TypeError("only the lazy form gives zeros for what `where` skips")
    return np.clip(*args, **kwargs)


def _sparing(name: str) -> Callable[..., Any]:
    """A median or a quantile that leaves its input alone, which other tensors may be sharing."""
    function, at = getattr(np, name), 3 if name.endswith("median") else 4

    def call(*args: Any, overwrite_input: Any = False, **kwargs: Any) -> Any:
        return function(*args[:at], *[False for _ in args[at : at + 1]], *args[at + 1 :], **kwargs)

    return call


def _by_truth(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that orders elements, for which any byte but 0 has to be the same `True`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        named = {name: _normal(value) for name, value in kwargs.items()} if kwargs else kwargs
        return function(*map(_normal, args), **named)

    return call


def _normal(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.view(np.uint8) != 0 if value.dtype.kind == "b" else value
    return type(value)(map(_normal, value)) if type(value) in (tuple, list) else value


_ORDERING = "argpartition", "digitize", "isin", "lexsort", "searchsorted", "unique"
_RANKING = "median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"
_METHODS = "all", "any", "argmax", "argmin", "cumsum", "max", "mean", "min", "repeat", "sum"
# Where NumPy's own function would give other values than the lazy form.
_STAND_INS: dict[str, Callable[..., Any]] = {
    "empty": np.zeros,
    "empty_like": np.zeros_like,
    "sort": _stable(np.sort, _sort),
    "argsort": _by_truth(_stable(np.argsort, _argsort)),
    "clip": _clip,
    **{name: _by_method(name) for name in _METHODS},
    **{name: _by_truth(getattr(np, name)) for name in _ORDERING},
    **{name: _sparing(name) for name in _RANKING},
}

_IN_LANE = {
    "all": ("total", np.logical_and),
    "amax": ("total", np.maximum),
    "amin": ("total", np.minimum),
    "any": ("total", np.logical_or),
    "dot": ("dot", np.multiply),
    "max": ("total", np.maximum),
    "min": ("total", np.minimum),
    "outer": ("outer", np.multiply),
    "prod": ("total", np.multiply),
    "sum": ("total", np.add),
    "where": ("__call__", np.where),
}
for _name in ("enqueue", "explain", "item", "numpy", "read_value", "rewind", "timeline", "tolist"):
    setattr(Tensor, _name, core.plain(getattr(Tensor, _name)))
lane.install(Tensor)


def unless_hot(lazy: Callable[..., Any], function: Any) -> Callable[..., Any]:
    """A public function that gives hot small calls to one of NumPy's, if it is listed here."""
    name = function.__name__
    if name in WRITERS:
        return calls.writer(Tensor, function, WRITERS[name], lazy)
    if name not in BOUNDS:
        return core.plain(deferring(lazy, FUNCTION))
    code = inspect.unwrap(lazy).__code__
    positional = code.co_varnames[: code.co_argcount]
    out = positional.index("out") if "out" in positional else calls.NO_OUT
    quick, bound = _STAND_INS.get(name, function), BOUNDS[name]
    if inspect.isfunction(quick) and quick.__module__ == __name__:
        quick.__name__ = name

    @functools.wraps(lazy)
    def gathering(*args: Any, **kwargs: Any) -> Any:
        place = args and type(args[0]) is list and _source_of(args[0])
        answer = calls.at_once(Tensor, quick, bound, out, args, kwargs, place) if place else None
        return lazy(*args, **kwargs) if answer is None else answer

    rest = gathering if bound in (calls.total_size, calls.reduced_size) else lazy
    rest = bound.teacher(rest) if isinstance(bound, Learnt) else rest
    general = calls.function(Tensor, quick, bound, out, rest)
    return lane.function(general, *_IN_LANE[name]) if name in _IN_LANE else general


def ufunc_method(kind: type, name: str, bound: Bound | None, lazy: F) -> F:
    """The same for a method of one of our ufuncs."""
    return lane.ufunc_method(calls.ufunc_method(kind, name, bound, lazy), name)


def _source_of(items: Any) -> int:
    """The hot place that has filled a long list, if one has. Work on the list is as good as hot."""
    if len(items) <= RECORDED_PASSES or under_way:
        return 0
    middle = leaves(items[len(items) // 2])
    return next((each._place for each in middle if type(each) is Tensor), 0)
