# The C types of core.py, which runs unchanged without them.

cimport cython

from ..statements cimport tape
from . cimport deferral, primitives, recorder
from .fields cimport Core, Memory, computed

cdef Py_ssize_t _LARGE, _MOST_OPERAND, _MOST_ITEMS, _RECORDED, _SLOT
cdef int _PLAIN, _SUBSCRIPT, _PROTOCOL, _READ, _WRITE, _ARITHMETIC, _GET
cdef long long[::1] _hot
cdef list _tracing
cdef object _ndarray, _REFUSED, _NONE, _lock
cdef frozenset _DTYPES, _SCALARS, _NUMBERS, _INERT


@cython.locals(key=Py_ssize_t, known=Py_ssize_t)
cdef Py_ssize_t _hot_place(int way) except -1

cdef Py_ssize_t _size_of(array) except -1

@cython.locals(inner=Py_ssize_t)
cpdef Py_ssize_t product_size(left, right) except -1

cpdef double total_size(args, kwargs, list arrays) except -1

cdef Core _made(kind, array, Memory memory, Py_ssize_t place)

cdef _applied(Core tensor, values, how, first, second, Py_ssize_t place)
cdef _part(array, key, value)

@cython.locals(memory=Memory)
cdef _array_of(Core tensor, int access)

cdef _exposed(Core tensor, int access)

cdef Memory _memory_of(Core tensor)

cdef _operand(kind, value, Py_ssize_t most)

cdef _argument(kind, value, list arrays)
cdef bint _is_writable(Core tensor, array) except -1
cdef bint _is_spread(mine, theirs) except -1
cdef _key(kind, key, list arrays)
cdef double _broadcast_size(list arrays) except -1
cpdef at_once(kind, quick, bound, Py_ssize_t out, tuple args, dict kwargs, Py_ssize_t place)
cdef bint _is_on(found, array) except -1

@cython.locals(k=Py_ssize_t)
cdef _received(kind, result, list arrays, Py_ssize_t place)
