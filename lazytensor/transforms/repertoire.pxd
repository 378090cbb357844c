# The C types of repertoire.py, which runs unchanged without them.

cimport cython

from ..tensor cimport late
from .recording cimport Recording

cdef double _EARNED_BY_REPLAY
cdef object _Tensor


@cython.final
cdef class _Signature:
    cdef tuple variants
    cdef bint is_traced
    cdef int refusals


@cython.final
cdef class Repertoire:
    cdef object _function, _tracing, _form
    cdef set _static
    cdef dict _signatures
    cdef double _credit

    @cython.locals(known=_Signature, recording=Recording, matched=list)
    cpdef answer(self, tuple args, dict kwargs)

    @cython.locals(whole=tuple, is_static=bint)
    cdef tuple _signature_of(self, tuple args, dict kwargs, warns, list leaves)

    @cython.locals(known=_Signature)
    cdef _Signature _admitted(self, signature)
