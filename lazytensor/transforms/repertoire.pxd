# The C types of repertoire.py, which runs unchanged without them.

cimport cython

from .recording cimport Recording
from .signature cimport signature_of

cdef double _EARNED_BY_REPLAY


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

    @cython.locals(known=_Signature)
    cdef _Signature _admitted(self, signature)
