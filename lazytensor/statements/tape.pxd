cimport cython
from cpython.object cimport PyObject
from numpy cimport npy_intp

from .loops cimport Loop, Operation
from .nest cimport MOST_RANK
from .numbers cimport Number
from .views cimport Span


@cython.final
cdef class Term:
    cdef Loop loop  # None for a copy of the one operand.
    cdef PyObject* operands[3]  # Terms, arrays, views, or NULL for numbers.
    cdef Number numbers[3]
    cdef int arity, rank, code, weight, watched
    cdef npy_intp extents[MOST_RANK]
    cdef npy_intp size
    cdef Py_ssize_t place
    cdef bint is_cheap  # Whether it may be computed without being stored, though it is still held.
    cdef list filters  # Those of `warnings`, as they were when it was made.
    cdef object array
    cdef PyObject* older
    cdef PyObject* newer


cdef record(Operation operation, first, second, third, Py_ssize_t place, npy_intp most)
cpdef computed(value)
cpdef int settle() except -1
cdef bint assign(owner, Span target, value, Py_ssize_t place) except -1
cdef bint assign_where(Span target, mask, value) except -1
cdef bint update(Operation operation, target, value, Py_ssize_t place) except -1
cdef reduced(Operation operation, value, axis, bint keepdims, Py_ssize_t place)
