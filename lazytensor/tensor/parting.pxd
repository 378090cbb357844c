# The C types of parting.py, which runs unchanged without them.

cimport cython

from . cimport primitives
from .fields cimport Core

cdef Py_ssize_t _MOST_STEP
cdef object _NUMBER, _NEGATIVE, _POSITION, _SUBSCRIPT
cdef double _MOST_OF_ALL
cdef object _MOST_EXACT
cdef frozenset _INTEGERS, _REALS

cpdef bint number(given, tuple args, list key) except -1

@cython.locals(real=double)
cdef bint _varies(given, tuple args) except -1

@cython.locals(
    parts=tuple, at=Py_ssize_t, axis=Py_ssize_t, rank=Py_ssize_t, extent=Py_ssize_t,
    start=Py_ssize_t, stop=Py_ssize_t, step=Py_ssize_t, count=Py_ssize_t, span=slice,
)
cpdef bint subscript(given, tuple shape, list key, list offsets) except -1

@cython.locals(at=Py_ssize_t, back=Py_ssize_t)
cdef Py_ssize_t _end(bound, Py_ssize_t extent, Py_ssize_t step, Py_ssize_t default) except -2

cpdef bint is_bound(value) except -1
