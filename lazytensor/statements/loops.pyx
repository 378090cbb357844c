"""Finds NumPy's own inner loop for an elementwise function and the types of its operands."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsDouble

import numpy as np

from . import rules

cnp.import_array()

cdef extern from "own_loops.h":
    Inner chooser "lt_chooser" (int itemsize)
    Inner converter "lt_converter" (int source, int target)

cdef extern from "numpy/arrayobject.h":
    """
    #define lt_is_float64(value) Py_IS_TYPE(value, &PyDoubleArrType_Type)
    """
    bint is_float64 "lt_is_float64" (object value)
    int PyArray_Pack(dtype target, void* item, object value) except -1

cdef enum:
    # The code of a dtype is NumPy's number for it, and Python's numbers follow.
    WEAK_INT = 17
    WEAK_FLOAT = 18
    WEAK_COMPLEX = 19
    CODES = 20

cdef list TYPES = [np.dtype(character) for character in "?bBhHiIlLqQfdgFDG"] + [int, float, complex]
cdef dict SCALARS = {each.type: each.num for each in TYPES[:WEAK_INT] if each.char not in "gG"}
SCALARS |= {bool: cnp.NPY_BOOL, complex: WEAK_COMPLEX}
cdef dict CASTS = {}
LOOPS = []


cdef class Loop:
    """An inner loop, with the dtypes that it takes and gives. `operation` is `None` for a cast."""

    def __init__(self, operation, tuple inputs, dtype output):
        self.operation, self.inputs, self.output = operation, inputs, output
        self.compiles = rules.compiles(operation, inputs, output)
        self.serial = len(LOOPS)
        LOOPS.append(self)


cdef class Operation:
    """A ufunc or `where`, with the loops that have been found for it."""

    def __init__(self, function):
        self.function, self.arity = function, getattr(function, "nin", 3)
        self.regroups = function is np.add or function is np.multiply
        self.loops, self.starts = {}, [False] * CODES

    cdef Loop loop_for(self, int first, int second, int third):
        """The loop for operands of these codes, or `None`."""
        cdef int codes = 1 + first + CODES * (second + CODES * third)
        cdef int slot = (first + 5 * second) % RECENT
        if self.recent_codes[slot] != codes:
            if codes not in self.loops:
                types = TYPES[first], TYPES[second], TYPES[third]
                self.loops.setdefault(codes, find(self.function, types[: self.arity]))
            loop = self.loops[codes]
            self.recent_codes[slot], self.recent[slot] = codes, <PyObject*>loop
        return <Loop>self.recent[slot]

    cdef ndarray start_for(self, int code):
        """The 0-d array from which a fold of such elements starts, or `None`."""
        if self.starts[code] is False:
            start = rules.start(self.function, TYPES[code])
            known = start is not None and self.loop_for(start.dtype.num, start.dtype.num, 0)
            self.starts[code] = start if known else None
        return self.starts[code]


cdef Loop find(function, tuple types):
    found = rules.resolved(function, types)
    if found is None:
        return None
    cdef Loop loop = Loop(function, found[:-1], found[-1])
    cdef int index
    if function is np.where:
        loop.function = chooser(loop.output.itemsize)
    else:
        index = function.types.index(rules.signature(found))
        loop.function = <Inner>(<cnp.ufunc>function).functions[index]
        loop.extra = (<cnp.ufunc>function).data[index] if (<cnp.ufunc>function).data else NULL
    return loop if loop.function else None


cdef Loop cast(int code, dtype target):
    """The loop that converts elements to a dtype, or `None`."""
    cdef Loop loop = CASTS.get(CODES * code + target.type_num)
    if loop is None:
        loop = Loop(None, (TYPES[code],), target)
        loop.function = converter(code, target.type_num)
        CASTS[CODES * code + target.type_num] = loop
    return loop if loop.function else None


cdef int code_of(value) except -2:
    """The code of an array's dtype or of a number's type, or -1 if no loop takes it."""
    cdef int code
    if type(value) is cnp.ndarray:
        code = cnp.PyArray_TYPE(<cnp.ndarray>value)
        return code if code < WEAK_INT and cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>value) else -1
    if is_float64(value):
        return cnp.NPY_DOUBLE
    if type(value) is float:
        return WEAK_FLOAT
    return WEAK_INT if type(value) is int else SCALARS.get(type(value), -1)


cdef int pack(value, dtype target, void* number) except -1:
    """Convert a number, and say whether it fits."""
    try:
        if target.type_num == cnp.NPY_DOUBLE and (type(value) is float or is_float64(value)):
            (<double*>number)[0] = PyFloat_AS_DOUBLE(value)
        elif target.type_num == cnp.NPY_DOUBLE and type(value) is int:
            (<double*>number)[0] = PyLong_AsDouble(value)
        else:
            PyArray_Pack(target, number, value)
    except OverflowError:
        return False
    return True
