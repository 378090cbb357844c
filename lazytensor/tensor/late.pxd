# The C types of late.py, which runs unchanged without them.

cimport cython

from . cimport primitives
from .fields cimport Core

cdef object _new, _partial
cdef list _tracing
cdef tuple _FLAGGING

cpdef cell_for(tuple bare)

@cython.locals(bare=tuple)
cpdef Core whole(kind, cell)

@cython.locals(fields=tuple, bare=tuple)
cpdef source_of(Core tensor, Py_ssize_t start)

@cython.locals(tensor=Core, fields=tuple, bare=tuple)
cpdef list handed(tensors)
