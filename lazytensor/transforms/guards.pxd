# The C types of guards.py, which runs unchanged without them.

cimport cython


@cython.final
cdef class Guards:
    cdef public dict places
    cdef public list arrays
    cdef public Py_ssize_t cost
    cdef list _readers, _values, _measures, _readings

    @cython.locals(k=Py_ssize_t)
    cpdef bint hold(self) except -1
