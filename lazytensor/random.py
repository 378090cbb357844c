"""Random numbers: every name of `numpy.random`, with NumPy's numbers for a seed."""

from typing import Any as _Any

import numpy.random as _numpy
from numpy.random import BitGenerator

from .functions.random.counter import counter_rng
from .functions.random.generator import Generator, default_rng
from .functions.random.legacy import RandomState
from .functions.random.legacy import legacy_function as _legacy_function
from .functions.random.seeds import MT19937, PCG64, PCG64DXSM, SFC64, Philox, SeedSequence

__all__ = ["MT19937", "PCG64", "PCG64DXSM", "SFC64", "BitGenerator", "Philox", "SeedSequence"]
__all__ += ["Generator", "RandomState", "counter_rng", "default_rng"]

_legacy = sorted({*_numpy.__all__, "get_bit_generator", "set_bit_generator"} - {*__all__})
globals().update({name: _legacy_function(name) for name in _legacy})
__all__ += _legacy


def __getattr__(name: str) -> _Any:
    if name not in ("bit_generator", "mtrand"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_numpy, name)
