"""The rows of the elementwise table for the special functions, which NumPy lacks."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import flags
from ..runtime.types import FLOAT32, FLOAT64, DType
from . import special_maths as maths
from .table import CALL_COST, TABLE, Elementwise


@functools.cache
def in_scipy(name: str) -> Any:
    """SciPy's special function of this name, if it is installed and has one."""
    try:
        found = getattr(importlib.import_module("scipy.special"), name, None)
    except ImportError:
        return None
    return getattr(found, "__wrapped__", found)


class _OnArrays:
    """Stands for a row's ufunc. It calls SciPy's if there is one, and the formula otherwise."""

    def __init__(self, name: str, formula: Callable[..., Any], nin: int = 1) -> None:
        self.__name__, self.nin, self._formula = name, nin, formula

    def resolve_dtypes(self, types: tuple[Any, ...]) -> tuple[DType, ...]:
        """Operands of one float keep it. Others get the installed SciPy's, or else float64."""
        if any(np.dtype(each).kind == "c" for each in types[:-1]):
            raise TypeError(f"{self.__name__} of complex numbers needs SciPy: pip install scipy")
        for dtype in (FLOAT32, FLOAT64):
            if {*types[:-1]} == {dtype}:
                return (dtype,) * len(types)
        if isinstance(function := in_scipy(self.__name__), np.ufunc):
            return function.resolve_dtypes(types)
        return (FLOAT64,) * len(types)

    @flags.quiet
    def __call__(self, *arrays: Any, **options: Any) -> Any:
        if function := in_scipy(self.__name__):
            return function(*arrays, **options)
        dtype = self.resolve_dtypes((*[getattr(each, "dtype", float) for each in arrays], None))[-1]
        if options or len(arrays) != self.nin:
            raise TypeError(f"{self.__name__}: these arguments need SciPy: pip install scipy")
        found = self._formula(*(np.asarray(each, FLOAT64) for each in arrays))
        return np.asarray(found, dtype)


class _Member(Elementwise):
    """One of a family of rows, which are made as ever higher derivatives need them."""

    def __reduce__(self) -> tuple[Any, ...]:
        formula: Any = self.formula
        return bessel if formula.func is maths.bessel else polygamma, formula.args


def _row(formula: Any, slope: Callable[..., Any], calls: int, nin: int = 1) -> Elementwise:
    name = formula.__name__
    function = _OnArrays(name, formula, nin)
    TABLE[name] = Elementwise(name, function, formula=formula, cost=calls * CALL_COST, slope=slope)
    return TABLE[name]


def _member(name: str, family: Any, order: int, slope: Callable[..., Any]) -> Elementwise:
    formula = functools.partial(family, order)
    return _Member(name, _OnArrays(name, formula), formula=formula, cost=4 * CALL_COST, slope=slope)


@functools.cache
def polygamma(order: int) -> Elementwise:
    def slope(x: Any, y: Any) -> Any:
        return polygamma(order + 1)(x)

    return _member(f"polygamma{order}", maths.polygamma, order, slope)


@functools.cache
def bessel(order: int) -> Elementwise:
    def slope(x: Any, y: Any) -> Any:
        return (bessel(order - 1)(x) + bessel(order + 1)(x)) / 2 if order else bessel(1)(x)

    return _member(f"i{order}", maths.bessel, order, slope)


_BELL = 2 / math.sqrt(math.pi)

ERF = _row(maths.erf, lambda x, y: _BELL * np.exp(-x * x), 2)
ERFC = _row(maths.erfc, lambda x, y: -_BELL * np.exp(-x * x), 2)
ERFINV = _row(maths.erfinv, lambda x, y: np.exp(y * y) / _BELL, 4)
NDTR = _row(maths.ndtr, lambda x, y: np.exp(-x * x / 2) / math.sqrt(2 * math.pi), 2)
EXPIT: Elementwise = _row(maths.expit, lambda x, y: y * EXPIT(-x), 1)
LOGIT = _row(maths.logit, lambda x, y: 1 / (x * (1 - x)), 2)
XLOGY = _row(
    maths.xlogy, lambda a, b, y: (np.log(b), a / np.where((a == 0) & (b == 0), 1, b)), 1, 2
)
GAMMA = _row(maths.gamma, lambda x, y: y * DIGAMMA(x), 6)
GAMMALN = _row(maths.gammaln, lambda x, y: DIGAMMA(x), 4)
DIGAMMA: Elementwise = _row(maths.digamma, lambda x, y: polygamma(1)(x), 4)
I0 = TABLE["i0"] = bessel(0)
