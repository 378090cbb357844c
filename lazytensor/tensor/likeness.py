"""Which of NumPy's classes a tensor passes for, when `isinstance` asks."""

import sys

import numpy as np

from .handle import Handle

# These ask in order to keep the array or to hand it to compiled code, and they know what to do with
# an array that isn't NumPy's. Everyone else asks in order to tell an array from what is not one.
_TOLD_THE_TRUTH = ("lazytensor.",)


def apparent_class(tensor: Handle) -> type:
    """`ndarray` for an array, and the class of NumPy's scalar for a scalar."""
    asker = sys._getframe().f_back
    module = asker.f_globals.get("__name__") if asker else None
    if f"{module}.".startswith(_TOLD_THE_TRUTH):
        return type(tensor)
    return tensor._dtype.type if tensor._scalar else np.ndarray
