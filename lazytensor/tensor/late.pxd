# The C types of late.py, which runs unchanged without them.

cimport cython

from . cimport primitives
from .fields cimport Core

cdef object _new, _partial, _named, _requested, _Buffer
cdef list _tracing
cdef tuple _FLAGGING


@cython.final
cdef class Bare:
    cdef object __weakref__
    cdef readonly object model, buffer, step, run, shape, dtype, size, pin, node
    cdef public object inputs, claim

    cpdef built(self)


cpdef node_of(source)
cpdef unclaimed(source)
cpdef cell_for(source)
cpdef Core whole(kind, cell)

@cython.locals(fields=tuple)
cpdef tuple described(Core tensor)

@cython.locals(fields=tuple)
cpdef source_of(Core tensor)

@cython.locals(tensor=Core, fields=tuple, bare=Bare)
cpdef list handed(tensors)
