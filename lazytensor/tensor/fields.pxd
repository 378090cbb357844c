# The C types of fields.py, which runs unchanged without them.

cimport cython

from ..statements cimport tape
from . cimport primitives

cdef object _ndarray, _product
cdef int _WRITE


@cython.final
cdef class Memory:
    cdef object __weakref__
    cdef public object array, base, cell
    cdef public int access
    cdef public Py_ssize_t step
    cdef public unsigned long thread

    cpdef void note(self, Py_ssize_t step)


cdef class Core:
    cdef public object _array, _evaluated, _term
    cdef public tuple _fields
    cdef public Memory _memory
    cdef public Py_ssize_t _place, _size
    cdef public Py_ssize_t _step

    cpdef _show(self, cell, stages, shape, dtype, scalar)
    cpdef tuple _settled(self)


cpdef computed(Core tensor)
