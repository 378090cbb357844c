# The C types of calls.py, which runs unchanged without them.

cimport cython

from ..statements cimport tape
from . cimport core, deferral, primitives, recorder
from .fields cimport Core

cdef Py_ssize_t _LARGE, _MOST_OPERAND, _RECORDED
cdef int _PLAIN, _PROTOCOL, _WRITE
cdef object _ndarray, _REFUSED, _lock
cdef frozenset _DTYPES, _SCALARS

cdef bint _is_taken(tuple args) except -1
cpdef double total_size(args, kwargs, list arrays) except -1
cdef double _broadcast_size(list arrays) except -1
cpdef at_once(kind, quick, bound, Py_ssize_t out, tuple args, dict kwargs, Py_ssize_t place)

@cython.locals(k=Py_ssize_t)
cdef _received(kind, result, list arrays, Py_ssize_t place)
