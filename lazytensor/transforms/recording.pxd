# The C types of recording.py, which runs unchanged without them.

cimport cython

from ..tensor cimport late
from .encore cimport Encore, is_undisturbed, unchecked
from .guards cimport Guards

cdef object _lock, _Tensor


@cython.final
cdef class Recording:
    cdef readonly Guards guards
    cdef readonly object form
    cdef readonly bint pays
    cdef object _kept, _returned, _template
    cdef list _lifted, _described, _draws, _written, _measured, _captured, _others
    cdef bint _is_plain

    cdef bint _is_spent(self) except -1
    cpdef list matched(self, list leaves)
    cpdef bint is_confused_by(self, list leaves) except -1

    @cython.locals(encore=Encore, results=list)
    cpdef replay(self, list leaves, given)
