"""How a tensor presents itself to code that was written for NumPy's arrays.

Code asks `isinstance(x, np.ndarray)` for two reasons. Most of it tells arrays from other things,
and would take a mask for a list of positions if the answer were no. Some of it means to keep the
array for compiled code, which no answer can fool, and converts whatever else it is given.
"""

import sys

import numpy as np

from .handle import Handle

# Code that converts tensors, beyond that which shows so by naming `__array__`.
_CONVERTERS = (
    "lazytensor.",
    "numpy.ma.",
    "pandas.core.algorithms.isin",
    "pandas.core.arrays.",
    "sklearn.utils._unique.",
    "xarray.core.variable.as_compatible_data",
)
# This recognises numbers in C, and would fill a column with objects, but it takes a 0-d array.
_FILLER = "pandas.core.construction.sanitize_array"


def apparent_class(tensor: Handle) -> type:
    """What `isinstance` sees: `ndarray` or NumPy's scalar, unless the asker converts tensors."""
    asker = sys._getframe().f_back or sys._getframe()
    name = f"{asker.f_globals.get('__name__')}.{asker.f_code.co_name}"
    if name.startswith(_CONVERTERS):
        return type(tensor)
    if tensor._scalar:
        return np.ndarray if name == _FILLER else tensor._dtype.type
    return type(tensor) if "__array__" in asker.f_code.co_consts else np.ndarray


class Undecided(type(Handle)):  # type: ignore[misc]
    """Leaves `Iterable`, `Sized` and `Hashable` to the apparent class.

    One class serves arrays and scalars, so it has the methods of all three. They look for those
    along the `__mro__` attribute, which calls don't use.
    """

    _denial = type("Undecided", (), dict.fromkeys(["__hash__", "__iter__", "__len__"]))

    @property
    def __mro__(cls) -> tuple[type, ...]:
        return Undecided._denial, *type.mro(cls)
