"""How large a call's work is, which is asked before a hot place may give it to NumPy."""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.costs import EAGER_SIZE
from ...runtime.types import Array
from ...tensor import calls, core
from ...tensor.tensor import Tensor

Bound = Callable[[Any, dict[str, Any], list[Array]], float]
"""The size of some work, from NumPy's arguments, its keywords and the arrays among them.

`None` in its place stands for the size that the arrays broadcast to.
"""
_MOST_LEARNT = 64


def _product(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    return core.product_size(*arrays) if len(arrays) == 2 else _outer(args, kwargs, arrays)


def _outer(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    return math.prod([array.size for array in arrays])


def _taken(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """At most how many elements some positions on one axis pick."""
    if len(args) < 2 or type(args[0]) is not np.ndarray:
        return _outer(args, kwargs, arrays)
    axis = args[2] if len(args) > 2 else kwargs.get("axis")
    is_axis = type(axis) is int and -args[0].ndim <= axis < args[0].ndim
    extent = args[0].size if axis is None else args[0].shape[axis] if is_axis else 1
    return float(np.size(args[1]) * args[0].size / max(extent, 1))


def _interpolated(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """Knots are only searched, unless a period has them sorted first."""
    is_plain = 0 < len(args) < 6 and "period" not in kwargs
    return np.size(args[0]) if is_plain else calls.total_size(args, kwargs, arrays)


def _shaped(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    shape = args[0] if args else kwargs.get("shape")
    extents: Any = shape if isinstance(shape, tuple | list) else [shape]
    return math.prod(map(operator.index, extents))


def _alike(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    return (
        math.inf if "shape" in kwargs or len(args) > 3 else calls.total_size(args, kwargs, arrays)
    )


def _counted(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """The length of `arange`."""
    if not (0 < len(args) < 4 and all(isinstance(each, int | float | np.integer) for each in args)):
        return math.inf
    start, stop, step = map(float, (*args, 1)[:3] if args[1:] else (0, *args, 1))
    length = (stop - start) / step if step and kwargs.keys() <= {"dtype"} else math.inf
    return length if math.isfinite(length) and length > -EAGER_SIZE else math.inf


def _square(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """For a function that makes a matrix of a vector, or of one or two lengths."""
    if arrays and arrays[0].ndim > 1:
        return calls.total_size(args, kwargs, arrays)
    given = *args, *kwargs.values()
    lengths: list[float] = [abs(int(each)) for each in given if isinstance(each, int | np.integer)]
    lengths += [array.size if array.ndim else math.inf for array in arrays]
    return sum(lengths) ** 2


def _diagonal(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    is_view = len(arrays) == 1 and arrays[0].ndim == 2
    return (calls.viewed_size if is_view else _square)(args, kwargs, arrays)


def _alone(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """For a function of one argument, unless it is given arrays to write into."""
    return math.inf if kwargs or len(args) > 1 else calls.total_size(args, kwargs, arrays)


def _spaced(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    if arrays or not {list, tuple}.isdisjoint(map(type, (*args, *kwargs.values()))):
        return math.inf
    return args[2] if len(args) > 2 else kwargs.get("num", 50)  # type: ignore[no-any-return]


def _transformed(args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
    """For a Fourier transform, which may pad its input. NumPy's `ifft2` ignores its `out`."""
    if "out" in kwargs or len(args) > 4:
        return math.inf
    size = calls.total_size(args, kwargs, arrays)
    lengths = args[1] if len(args) > 1 else kwargs.get("n", kwargs.get("s"))
    if lengths is None:
        return size
    lanes = size / (min(arrays[0].shape, default=1) or 1) if arrays else 1
    return max(size, lanes * abs(_shaped([lengths], {}, [])))


class Learnt(threading.local):
    """The bound of any function: a call is small if the lazy form has found one like it to be."""

    def __init__(self) -> None:
        self._small: set[Any] = set()
        self._asked: Any = None

    def __call__(self, args: Any, kwargs: dict[str, Any], arrays: list[Array]) -> float:
        self._asked = _likeness((args, *kwargs.items()))
        return 0 if self._asked in self._small else math.inf

    def teacher(self, lazy: Callable[..., Any]) -> Callable[..., Any]:
        """The lazy form, which notes the size of a call that has just been asked about."""

        @functools.wraps(lazy)
        def call(*args: Any, **kwargs: Any) -> Any:
            asked, self._asked = self._asked, None
            found = lazy(*args, **kwargs)
            if asked and all(map(_is_small, found if isinstance(found, tuple) else (found,))):
                self._small = {asked, *(self._small if len(self._small) < _MOST_LEARNT else ())}
            return found

        return call


def _is_small(result: Any) -> bool:
    return type(result) is Tensor and max(result.size, result._cell.node.reach) < EAGER_SIZE


def _likeness(value: Any) -> Any:
    """What of an argument can decide the shape of a result."""
    kind = type(value)
    if kind is tuple or kind is list:
        return tuple(map(_likeness, value))
    if kind is np.ndarray:
        return kind, value.shape
    return repr(value) if kind is slice else float if isinstance(value, float) else value


_NAMES: dict[Bound | None, str] = {
    calls.reduced_size: """all amax amin any argmax argmin average count_nonzero max mean min nanmax
        nanmean nanmin nanstd nansum nanvar prod ptp reduce std sum trace var""",
    calls.total_size: """accumulate angle append argpartition argsort argwhere around array
        array_equal asarray ascontiguousarray astype cholesky choose column_stack compress
        concatenate copy cross cumprod cumsum delete det diff digitize dstack extract fftshift
        flatnonzero gradient hstack i0 ifftshift insert inv iscomplex isin ix_ lexsort lstsq
        matrix_rank nonzero norm partition pinv polyfit roll round sinc solve sort stack trapezoid
        unique unwrap vdot vstack""",
    calls.viewed_size: """array_split atleast_1d atleast_2d atleast_3d diagonal expand_dims flip
        fliplr flipud hsplit matrix_transpose moveaxis rot90 split squeeze swapaxes transpose
        vsplit""",
    calls.reshaped_size: "ravel reshape",
    calls.sparse_size: "searchsorted",
    _taken: "take take_along_axis",
    _interpolated: "interp",
    _transformed: "fft fft2 fftn ifft ifft2 ifftn irfft irfft2 rfft rfft2",
    None: "allclose clip isclose where",
    _product: "dot matmul",
    _outer: "convolve correlate inner kron outer",
    _diagonal: "diag",
    _square: "eye identity tril triu vander",
    _shaped: "empty full ones zeros",
    _alike: "empty_like full_like ones_like zeros_like",
    _alone: "frexp modf nan_to_num",
    _counted: "arange",
    _spaced: "linspace",
}
_LEARNT = """bartlett bincount blackman block broadcast_to corrcoef cov cumulative_prod
    cumulative_sum diagflat eig eigh eigvals eigvalsh einsum fftfreq hamming hanning histogram
    histogram2d indices irfftn isneginf isposinf kaiser matrix_norm matrix_power matvec median
    meshgrid multi_dot nanargmax nanargmin nancumprod nancumsum nanmedian nanpercentile nanprod
    nanquantile pad percentile polyval qr quantile repeat rfftfreq rfftn select slogdet svd svdvals
    tensordot tile tri vecdot vecmat vector_norm"""
BOUNDS = {name: bound for bound, names in _NAMES.items() for name in names.split()}
BOUNDS |= {name: Learnt() for name in _LEARNT.split()}
WRITERS: dict[str, Bound] = {"copyto": calls.total_size}
"""These write into their first argument."""
WRITERS |= dict.fromkeys(("fill_diagonal", "put", "put_along_axis"), calls.sparse_size)
