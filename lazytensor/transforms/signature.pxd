# The C types of signature.py, which runs unchanged without them.

cimport cython

from ..tensor.fields cimport Core

cdef object _Tensor, _ndarray

@cython.locals(key=list, seen=dict)
cpdef tuple signature_of(tuple args, dict kwargs, set static, warns, list leaves)

@cython.locals(place=Py_ssize_t, tensor=Core, fields=tuple)
cdef _flatten(value, bint static, list leaves, list key, dict seen)
