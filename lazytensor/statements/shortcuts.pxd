from numpy cimport npy_intp

from .loops cimport Operation


cdef class Shortcut:
    cdef Operation operation
    cdef npy_intp most

    cdef answer(self, first, second, third, int count, dict named, Py_ssize_t place)


cdef product(left, right)
cdef pick(array, key)
cdef bint put(array, key, value) except -1
