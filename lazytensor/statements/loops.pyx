"""Finds NumPy's own inner loop for an elementwise function and the types of its operands."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .numbers cimport CODES, WEAK_FLOAT, bits_of, whole_of

import numpy as np

from . import rules

cnp.import_array()

cdef extern from "own_loops.h":
    Inner chooser "lt_chooser" (int itemsize)
    Inner converter "lt_converter" (int source, int target)

cdef extern from "numpy/arrayobject.h":
    int PyArray_Pack(dtype target, void* item, object value) except -1

cdef list TYPES = [np.dtype(character) for character in "?bBhHiIlLqQfdgFDG"] + [int, float, complex]
cdef dict CASTS = {}
LOOPS = []


cdef class Loop:
    """An inner loop, with the dtypes that it takes and gives. `operation` is `None` for a cast."""

    def __init__(self, operation, tuple inputs, dtype output):
        self.operation, self.inputs, self.output = operation, inputs, output
        self.compiles = rules.compiles(operation, inputs, output)
        self.can_fault = rules.can_fault(operation, inputs, output)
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


cdef int pack(value, int code, dtype target, Number* number) except -1:
    """Convert a number, and say whether it fits."""
    cdef int64_t whole
    if code == target.type_num:
        memcpy(number, bits_of(value), target.itemsize)
    elif target.type_num == cnp.NPY_DOUBLE and code == WEAK_FLOAT:
        number.real = PyFloat_AS_DOUBLE(value)
    elif target.type_num == cnp.NPY_DOUBLE and whole_of(value, code, &whole):
        number.real = whole
    else:
        try:
            PyArray_Pack(target, number, value)
        except OverflowError:
            return False
    return True
