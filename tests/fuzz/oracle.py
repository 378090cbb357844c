"""NumPy, refusing every call whose result the contract doesn't fix to the last bit.

Random programs are made only of calls that it accepts, so no comparison needs a tolerance.
"""

import functools
from importlib import import_module

import numpy as np

VIEWS = {"reshape", "transpose", "flip", "broadcast_to", "diagonal", "expand_dims", "squeeze"}
VIEWS |= {"rollaxis", "swapaxes", "einsum", "ravel", "asfortranarray"}
SUMS = {"sum", "cumsum", "mean"}
PRODUCTS = {"prod", "cumprod"}
TIES = {"max", "min", "maximum", "minimum", "fmax", "fmin", "clip", "sort"}
ORDERS = {"sort", "argsort", "searchsorted", "isin", "unique"}
DIVISIONS = {"divide", "floor_divide", "reciprocal"}
SIGNS = {"copysign", "signbit", "view"}


class UnspecifiedError(Exception):
    """Correct platforms may differ on this call."""


def require(condition):
    if not condition:
        raise UnspecifiedError


def is_float(array):
    return np.asarray(array).dtype.kind in "fcV"


def is_bfloat16(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "V"


def tidied(value):
    """A value, or a list of them, whose bools have the byte 0 or 1."""
    if isinstance(value, list):
        return [*map(tidied, value)]
    is_bool = isinstance(value, np.ndarray) and value.dtype == bool
    return value.astype("u1").astype(bool) if is_bool else value


def parts(array):
    """Every real number in an array, as float64."""
    array = np.asarray(array)
    both = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
    return both.astype(np.float64)


def _quarters(array):
    """The sizes of the finite numbers, which have to be whole quarters, in quarters."""
    numbers = parts(array)
    sizes = np.where(np.isfinite(numbers), np.abs(numbers), 0) * 4
    require((sizes == np.rint(sizes)).all())
    return sizes.sum(0) if np.iscomplexobj(array) else sizes


def _whole_numbers(dtype):
    """How far this dtype counts without a gap."""
    return 256 if dtype.kind == "V" else 2 ** (np.finfo(dtype).nmant + 1)


def scattered(xp, name, base, index, values):
    """A copy of `base` after a write at some indices, or after a ufunc's `at`."""
    result = xp.copy(base)
    if name:
        getattr(xp, name).at(result, index, values)
    else:
        # NumPy may walk strided indices in another order.
        result[xp.ravel(index)] = xp.ravel(values)
    return result


def segments(xp, name, array, starts, axis):
    return getattr(xp, name).reduceat(array, starts, axis)


def running(xp, name, array, axis):
    return getattr(xp, name).accumulate(array, axis)


class Oracle:
    """Stands for `xp` in a program."""

    def __init__(self):
        self.zeros_are_signed = True
        """Until a tie or a regrouping leaves the sign of some zero open."""

    def __getattr__(self, name):
        return functools.partial(self._call, name)

    def _call(self, name, *operands, **options):
        function = getattr(np, name, None) or getattr(np.ndarray, name)
        # With AVX-512, NumPy 2.4's default sort leaves some float16 arrays out of order.
        stable = {"stable": True} if name in ("sort", "argsort") else {}
        result = function(*operands, **options, **stable)
        if name in VIEWS or isinstance(result, tuple):
            return result
        if name in ORDERS or is_bfloat16(result) or any(map(is_bfloat16, operands)):
            # ml_dtypes takes a bool's byte for its value, as do NumPy's sorts and searches.
            result = function(*map(tidied, operands), **options, **stable)
        if isinstance(function, np.ufunc) and result.dtype == bool:
            # NumPy 2.4 compares the bytes themselves at the end of a row, if one is broadcast.
            require(np.array_equal(tidied(result), function(*map(tidied, operands), **options)))
        arrays = [each for each in operands if isinstance(each, np.ndarray | np.generic)]
        if name in SIGNS and is_float(signed := operands[name == "copysign"]):
            require(not np.isnan(signed).any())
            require(self.zeros_are_signed or np.all(signed != 0))
        if name in DIVISIONS and is_float(result):
            require(self.zeros_are_signed or np.all(operands[-1] != 0))
        if name == "astype" and is_float(arrays[0]) and result.dtype.kind in "iu":
            limits, numbers = np.iinfo(result.dtype), parts(arrays[0].real)
            require(((numbers > limits.min - 1) & (numbers < limits.max)).all())
        if is_float(result):
            self._check_float(name, operands, options, result)
        # No write crosses `asarray`.
        return np.array(result) if name == "asarray" else result

    def _check_float(self, name, operands, options, result):
        room, first = _whole_numbers(result.dtype), operands[0]
        is_complex = np.iscomplexobj(first) or result.dtype.kind == "c"
        if name in SUMS:
            require(np.all(_quarters(first).sum(options.get("axis")) < room))
            require(name != "mean" or result.dtype in (np.float32, np.float64))
        elif name in PRODUCTS:
            sizes = _quarters(first) / 4
            require((sizes == np.rint(sizes)).all() and np.isfinite(first).all())
            require(np.all(np.maximum(sizes, 1).prod(options.get("axis")) < room))
        elif name == "matmul":
            require(all(np.isfinite(each).all() and each.dtype.kind != "V" for each in operands))
            require(np.all(_quarters(first) @ _quarters(operands[1]) < room))
        elif name in ("convolve", "correlate"):
            finite = all(np.isfinite(each).all() for each in operands[:2])
            require(result.dtype.kind != "V" and (finite or not is_complex))
            require(_quarters(first).max() * _quarters(operands[1]).sum() < room)
        elif is_complex and name in ("multiply", "square"):
            require(all(np.isfinite(each).all() for each in operands))
            require(np.all(_quarters(first) * _quarters(operands[-1]) < room))
        elif is_complex and name in DIVISIONS | TIES | {"abs", "sqrt", "sign"}:
            require(name in TIES and not any(np.isnan(each).any() for each in operands))
        elif name not in TIES:
            return
        if (parts(result) == 0).any():
            numbers = [parts(each) for each in operands]
            negative_zeros = any((np.signbit(each) & (each == 0)).any() for each in numbers)
            if negative_zeros or name not in SUMS | TIES:
                self.zeros_are_signed = False

    def scattered(self, name, base, index, values):
        if is_float(base) and name:
            self._check_fold(name, np.concatenate([base, np.ravel(values)]))
            if name in ("add", "subtract"):
                sizes = scattered(np, "add", _quarters(base), index, _quarters(values))
                require(np.all(sizes < _whole_numbers(base.dtype)))
        return scattered(np, name, tidied(base), index, tidied(values))

    def segments(self, name, array, starts, axis):
        if is_float(array):
            self._check_fold(name, array)
            require(
                name != "add" or np.all(_quarters(array).sum(axis) < _whole_numbers(array.dtype))
            )
        return segments(np, name, tidied(array), starts, axis)

    def running(self, name, array, axis):
        if is_float(array):
            self._check_fold(name, array)
        return running(np, name, tidied(array), axis)

    def _check_fold(self, name, terms):
        require(name != "multiply" and not is_bfloat16(terms))
        require(name not in TIES or terms.dtype.kind != "c" or not np.isnan(terms).any())
        self.zeros_are_signed = False

    def coarse(self, name, *operands):
        """An inexact function, rounded to eighths: far enough from a tie, that hides its error."""
        require(all(np.all(each != 0) for each in operands) or self.zeros_are_signed)
        require(hasattr(np, name) or operands[0].dtype.char in "fd")
        exact = getattr(np if hasattr(np, name) else import_module("scipy.special"), name)(
            *operands
        )
        require(exact.dtype.char in "fdFD")
        require(exact.dtype.kind == "f" or all(np.isfinite(each).all() for each in operands))
        scaled = parts(exact) * 8
        require(exact.dtype.kind == "f" or np.isfinite(scaled).all())
        scaled = scaled[np.isfinite(scaled)]
        error = 64 * np.finfo(exact.dtype).eps * np.maximum(np.abs(scaled), 1)
        require((np.abs(scaled % 1 - 0.5) > error).all())
        return self.add(self.rint(self.multiply(exact, 8)), 0)
