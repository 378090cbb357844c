# The C types of encore.py, which runs unchanged without them.

cimport cython

from ..engine.journal cimport Head
from ..tensor cimport late
from ..tensor.fields cimport Core
from ..tensor.late cimport Bare

cdef Py_ssize_t _MINOR, _RECORDED
cdef Head _past
cdef list _tracing, _raised, _blamed, _watched
cdef object _observer, _keeping, _is_nested, _ndarray


cpdef bint is_undisturbed() except -1
cdef bint _is_calm() except -1
cpdef list unchecked(list results)


@cython.final
cdef class Encore:
    cdef public object key, table
    cdef public double interval
    cdef public Py_ssize_t calls
    cdef public list donors
    cdef object _original, _form, _target, _runner, _platform, _memory
    cdef bint _is_pinned, _is_simple, _moves
    cdef list _inputs, _varying, _data, _roots
    cdef Py_ssize_t _since

    @cython.locals(is_placed=bint)
    cpdef list play(self, list given, target, variation)

    @cython.locals(time=Py_ssize_t, holds=bint, is_filed=bint)
    cpdef list run(self, list sources, variation)

    cdef list _sources(self, list given)
    cdef bint _has_news(self, list sources) except -1

    @cython.locals(slot=Py_ssize_t, position=Py_ssize_t, donors=list)
    cdef list _computed(self, runner, list sources)

    @cython.locals(
        time=Py_ssize_t, first=Py_ssize_t, k=Py_ssize_t, place=Py_ssize_t, run=Py_ssize_t,
        stride=Py_ssize_t, bare=Bare,
    )
    cdef list _filed(self, list sources, list buffers, variation, bint holds)

    cdef _step(self, source)
