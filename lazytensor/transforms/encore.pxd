# The C types of encore.py, which runs unchanged without them.

cimport cython

from ..engine.journal cimport Head
from ..tensor cimport late
from ..tensor.fields cimport Core
from ..tensor.late cimport Bare

cdef Py_ssize_t _MINOR, _RECORDED
cdef Head _past
cdef list _tracing, _raised, _blamed, _watched
cdef object _observer, _keeping, _is_nested, _ndarray, _Cell


@cython.final
cdef class Shortcut:
    cdef public object target, key, table
    cdef public double interval
    cdef public Py_ssize_t calls
    cdef public bint overwrites
    cdef public list donated, inputs, varying


cpdef bint is_undisturbed() except -1
cdef bint _is_calm() except -1
cpdef list unchecked(list cells)


@cython.final
cdef class Encore:
    cdef readonly Shortcut shortcut
    cdef object _original, _form, _table, _platform, _compute, _memory
    cdef bint _is_pinned
    cdef list _data, _roots
    cdef Py_ssize_t _since

    @cython.locals(time=Py_ssize_t, k=Py_ssize_t, is_placed=bint, holds=bint, is_filed=bint)
    cpdef list play(self, list given, target, variation)

    cdef list _sources(self, list given)
    cdef bint _has_news(self, list sources) except -1

    @cython.locals(slot=Py_ssize_t, position=Py_ssize_t)
    cdef list _computed(self, list sources)

    @cython.locals(
        time=Py_ssize_t, first=Py_ssize_t, k=Py_ssize_t, place=Py_ssize_t, run=Py_ssize_t,
        stride=Py_ssize_t, bare=Bare,
    )
    cdef list _filed(self, list sources, list buffers, variation, bint holds)

    cdef _step(self, source)
