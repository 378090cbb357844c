"""The functions that a hot place may call in NumPy at once, with how large each one's work is."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ...runtime.places import RECORDED_PASSES
from ...runtime.types import Array
from ...tensor import core, lane
from ...tensor.tensor import Tensor
from ...tensor.tracing import under_way
from ...tensor.trees import leaves

F = TypeVar("F", bound=Callable[..., Any])
Bound = Callable[[Any, dict[str, Any], list[Array]], float]
"""The size of some work, from NumPy's arguments, its keywords and the arrays among them.

`None` in its place stands for the size that the arrays broadcast to.
"""


def _product(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    return core.product_size(*arrays) if len(arrays) == 2 else _outer(args, kwargs, arrays)


def _outer(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    return math.prod([array.size for array in arrays])


def _shaped(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    shape = args[0] if args else kwargs.get("shape")
    extents: Any = shape if isinstance(shape, tuple | list) else [shape]
    return math.prod(map(operator.index, extents))


def _alike(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    return math.inf if "shape" in kwargs or len(args) > 3 else core.total_size(args, kwargs, arrays)


def _counted(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """The length of `arange` with steps of 1."""
    counts = 0 < len(args) < 3 and all(type(end) is int for end in args) and not kwargs
    return args[-1] - sum(args[:-1]) if counts else math.inf


def _square(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """For a function that makes a matrix of a vector, or of one or two lengths."""
    if arrays and arrays[0].ndim > 1:
        return core.total_size(args, kwargs, arrays)
    given = *args, *kwargs.values()
    lengths: list[float] = [abs(int(each)) for each in given if isinstance(each, int | np.integer)]
    lengths += [array.size if array.ndim else math.inf for array in arrays]
    return sum(lengths) ** 2


def _alone(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """For a function of one argument, unless it is given arrays to write into."""
    return math.inf if kwargs or len(args) > 1 else core.total_size(args, kwargs, arrays)


def _windowed(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    return args[0] if args and type(args[0]) is int and not arrays else math.inf


def _by_vectors(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """Each vector may meet every matrix."""
    return _outer(args, kwargs, arrays) / max(
        min([a.shape[-1] for a in arrays if a.ndim] or [1]), 1
    )


def _spaced(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    if arrays or not {list, tuple}.isdisjoint(map(type, (*args, *kwargs.values()))):
        return math.inf
    return args[2] if len(args) > 2 else kwargs.get("num", 50)  # type: ignore[no-any-return]


def _transformed(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """For a Fourier transform, which may pad its input. NumPy's `ifft2` ignores its `out`."""
    if "out" in kwargs or len(args) > 4:
        return math.inf
    size = core.total_size(args, kwargs, arrays)
    lengths = args[1] if len(args) > 1 else kwargs.get("n", kwargs.get("s"))
    if lengths is None:
        return size
    lanes = size / (min(arrays[0].shape, default=1) or 1) if arrays else 1
    return max(size, lanes * abs(_shaped([lengths], {}, [])))


_NAMES: dict[Bound | None, str] = {
    core.reduced_size: """all amax amin any argmax argmin average count_nonzero max mean min nanmax
        nanmean nanmin nanstd nansum nanvar prod ptp reduce std sum trace var""",
    core.total_size: """accumulate angle append argpartition argsort argwhere around array asarray
        ascontiguousarray astype atleast_1d atleast_2d cholesky choose column_stack compress
        concatenate copy cross cumprod cumsum delete det diagonal diff digitize dstack expand_dims
        extract fftshift flatnonzero flip fliplr flipud gradient hstack i0 ifftshift insert interp
        inv isin lexsort lstsq moveaxis nonzero norm partition polyfit ravel reshape roll rot90 round
        searchsorted sinc solve sort squeeze stack swapaxes transpose trapezoid unique unwrap vdot
        vstack""",
    _transformed: "fft fft2 fftn ifft ifft2 ifftn irfft irfft2 rfft rfft2",
    None: "clip isclose where",
    _product: "dot matmul",
    _outer: "convolve correlate inner kron outer take",
    _square: "diag eye identity tril triu vander",
    _shaped: "empty full ones zeros",
    _alike: "empty_like full_like ones_like zeros_like",
    _alone: "frexp modf multi_dot",
    _windowed: "bartlett blackman hamming hanning kaiser",
    _by_vectors: "matvec vecmat",
    _counted: "arange",
    _spaced: "linspace",
}
BOUNDS = {name: bound for bound, names in _NAMES.items() for name in names.split()}


def _by_method(name: str) -> Callable[..., Any]:
    """An array's method takes half as long as the function that would call it."""
    method, function = getattr(np.ndarray, name), getattr(np, name)
    return lambda a, *args, **kwargs: (method if type(a) is np.ndarray else function)(
        a, *args, **kwargs
    )


def _stable(function: Callable[..., Any]) -> Callable[..., Any]:
    """One of NumPy's sorts, always stable."""

    def sort(a: Any, axis: Any = -1, *, kind: Any = None, stable: Any = None) -> Any:
        if kind not in (None, "stable") or (kind and stable is not None):
            raise TypeError("the lazy form checks any other kind")
        return function(a, axis, kind="stable")

    return sort


def _clip(*args: Any, **kwargs: Any) -> Any:
    if "where" in kwargs:
        raise TypeError("only the lazy form gives zeros for what `where` skips")
    return np.clip(*args, **kwargs)


# Where NumPy's own function would give other values than the lazy form.
_STAND_INS: dict[str, Callable[..., Any]] = {
    "empty": np.zeros,
    "empty_like": np.zeros_like,
    "sort": _stable(np.sort),
    "argsort": _stable(np.argsort),
    "clip": _clip,
    **{name: _by_method(name) for name in ("all", "any", "max", "mean", "min", "sum")},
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
    if name not in BOUNDS:
        return core.plain(lazy)
    code = inspect.unwrap(lazy).__code__
    positional = code.co_varnames[: code.co_argcount]
    out = positional.index("out") if "out" in positional else core.NO_OUT
    quick, bound = _STAND_INS.get(name, function), BOUNDS[name]
    if inspect.isfunction(quick) and quick.__module__ == __name__:
        quick.__name__ = name

    @functools.wraps(lazy)
    def gathering(*args: Any, **kwargs: Any) -> Any:
        place = args and type(args[0]) is list and _source_of(args[0])
        answer = core.at_once(Tensor, quick, bound, out, args, kwargs, place) if place else None
        return lazy(*args, **kwargs) if answer is None else answer

    rest = gathering if bound in (core.total_size, core.reduced_size) else lazy
    general = core.function(Tensor, quick, bound, out, rest)
    return lane.function(general, *_IN_LANE[name]) if name in _IN_LANE else general


def ufunc_method(kind: type, name: str, bound: Bound | None, lazy: F) -> F:
    """The same for a method of one of our ufuncs."""
    return lane.ufunc_method(core.ufunc_method(kind, name, bound, lazy), name)


def _source_of(items: Any) -> int:
    """The hot place that has filled a long list, if one has. Work on the list is as good as hot."""
    if len(items) <= RECORDED_PASSES or under_way:
        return 0
    middle = leaves(items[len(items) // 2])
    return next((each._place for each in middle if type(each) is Tensor), 0)
