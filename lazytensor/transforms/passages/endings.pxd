# The C types of endings.py, which runs unchanged without them.

cimport cython

from ...tensor.deferral cimport Passage, living, remains
from ..encore cimport is_undisturbed

cdef Py_ssize_t _CALL, _EVALUATION, _MOST_CALLS_A_RESULT, _LEAST_CUT


@cython.final
cdef class _Ending:
    cdef object drift, scene
    cdef Py_ssize_t patience, wait
    cdef bint is_refused
    cdef double rent

    cdef bint is_due(self, Passage passage) except -1


@cython.locals(inputs=list)
cpdef finish(Passage passage, asked, platform=*)

@cython.locals(ending=_Ending, made=dict, call=double, saving=double, calls=Py_ssize_t, pays=bint)
cdef _replay(Passage passage, list inputs, asked, target, bint is_named)

cdef _target(Passage passage, list inputs, platform)
