cimport cython
from cpython.object cimport PyObject
from numpy cimport dtype, ndarray

from .nest cimport Inner
from .numbers cimport Number

cdef enum:
    RECENT = 16


@cython.final
cdef class Loop:
    cdef Inner function
    cdef void* extra
    cdef readonly object operation
    cdef readonly tuple inputs
    cdef readonly dtype output
    cdef int serial
    cdef bint compiles, can_fault


@cython.final
cdef class Operation:
    cdef readonly object function
    cdef readonly int arity
    cdef bint regroups
    cdef dict loops
    cdef list starts
    cdef int recent_codes[RECENT]
    cdef PyObject* recent[RECENT]

    cdef Loop loop_for(self, int first, int second, int third)
    cdef ndarray start_for(self, int code)


cdef list LOOPS

cdef Loop cast(int code, dtype target)
cdef int pack(value, int code, dtype target, Number* number) except -1
