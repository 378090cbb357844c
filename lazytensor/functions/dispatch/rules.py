"""The rules that give a call to its lazy form or to NumPy."""

from __future__ import annotations

import array
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.origin import operation
from ...runtime.types import DTYPES
from ...tensor.layout import arranged, is_reordered, memory_order
from ...tensor.operands import DTypeError, borrowed_if_lazy, is_foreign
from ...tensor.tensor import Tensor
from ...tensor.trees import leaves
from ..arguments import axes_of
from .fallback import call_numpy

# No rule is about arguments of these types.
_INERT = frozenset({bool, int, float, complex, type(None), str, type, *map(type, DTYPES)})
_MEMORY = np.ndarray, memoryview, bytearray, array.array


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These make a tensor of any array of numbers.
_DOORS = _names("array asarray from_dlpack")
# These leave an h5py, Zarr or Dask array where it is.
_BORROWING = _names("asanyarray asarray")
# These may return a view of their first argument ...
_VIEWS = _names("""
    array_split asanyarray ascontiguousarray asfortranarray broadcast_to diagonal dsplit
    expand_dims flip fliplr flipud hsplit imag matrix_transpose moveaxis ndenumerate ravel real
    require reshape rot90 sliding_window_view split squeeze swapaxes transpose unstack vsplit""")
# ... and these of any.
_VIEWS_OF_ALL = _names("atleast_1d atleast_2d atleast_3d broadcast_arrays ix_")
# These build no node, or nodes that are better explained by what they are.
_UNNAMED = _DOORS | _VIEWS | _VIEWS_OF_ALL
_UNNAMED |= _names("astype copy fromfunction isscalar ndim result_type shape size")
# The results of these have their axes in the order in memory that the operands have them in.
_KEEPING_ORDER = _names("""
    accumulate all amax amin angle any average clip count_nonzero cumprod cumsum
    cumulative_prod cumulative_sum diff fft fft2 fftn fftshift gradient hfft ifft ifft2 ifftn
    ifftshift ihfft irfft irfft2 irfftn isclose isneginf isposinf max mean median min nanmedian
    nancumprod nancumsum nanmax nanmean nanmin nanprod nanstd nansum nanvar norm prod ptp reduce
    rfft rfft2 rfftn sinc sort std sum trapezoid var vecdot vector_norm where""")


def dispatched(lazy: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """The public function that has a lazy form, and is one of NumPy's functions otherwise."""
    name = function.__name__
    keeps_order = name in _KEEPING_ORDER

    @functools.wraps(lazy)
    def call(*args: Any, **kwargs: Any) -> Any:
        inert, viewing = "like" not in kwargs, False
        for each in (*args, *kwargs.values()) if kwargs else args:
            if (kind := type(each)) is Tensor:
                viewing = viewing or each._stages
            elif kind not in _INERT and not (kind is tuple and _INERT.issuperset(map(type, each))):
                inert, viewing = False, True
        if not inert:
            kwargs = {key: value for key, value in kwargs.items() if not _is_idle(key, value)}
            if _is_numpys(name, (*args, *kwargs.values()), kwargs):
                return call_numpy(function, *args, **kwargs)
            if args and name in _BORROWING and not kwargs.get("copy"):
                args = borrowed_if_lazy(args[0]), *args[1:]
        try:
            answer = lazy(*args, **kwargs)
        except TypeError as error:
            if not isinstance(error, DTypeError) and _accepts(lazy, args, kwargs):
                raise
        else:
            return _in_order(answer, args, kwargs, lazy) if keeps_order and viewing else answer
        return call_numpy(function, *args, **kwargs)

    return call if name in _UNNAMED or inspect.ismethod(lazy) else operation(call)


def _is_idle(keyword: str, value: Any) -> bool:
    """Whether a keyword asks for what happens anyway."""
    ordinary = keyword == "like" and isinstance(value, Tensor | np.ndarray | None)
    return ordinary or value is vars(np)["_NoValue"]


def _is_numpys(name: str, given: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if name in _DOORS:
        return bool(kwargs.get("subok")) and is_foreign(given)
    uncopied = "copy" in kwargs and not kwargs["copy"]
    viewed = given[:1] if name in _VIEWS else given if uncopied or name in _VIEWS_OF_ALL else ()
    return any(isinstance(each, _MEMORY) for each in viewed) or is_foreign(given)


def _accepts(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _in_order(answer: Any, args: Any, kwargs: dict[str, Any], lazy: Any) -> Any:
    """A result in the order of its operands, less any axes that were reduced."""
    if isinstance(answer, tuple):
        return tuple(_in_order(each, args, kwargs, lazy) for each in answer)
    if type(answer) is not Tensor or answer.ndim < 2 or "order" in kwargs:
        return answer
    arrays = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor | np.ndarray)]
    if True not in map(is_reordered, arrays) or any(x is answer for x in leaves(kwargs) + arrays):
        return answer
    widest = max((each.shape for each in arrays), key=len)
    order = memory_order(arrays, max(answer.ndim, len(widest)))
    if len(order) > answer.ndim:
        call = inspect.signature(lazy).bind(*args, **kwargs)
        call.apply_defaults()
        gone = axes_of("reduce", call.arguments["axis"], widest)
        order = tuple(axis - sum(k < axis for k in gone) for axis in order if axis not in gone)
    return arranged(answer, order)
