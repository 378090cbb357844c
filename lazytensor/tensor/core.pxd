# The C types of core.py, which runs unchanged without them.

cimport cython

from ..statements cimport tape
from . cimport deferral, primitives, recorder
from .fields cimport Core, Memory, computed

cdef Py_ssize_t _LARGE, _MOST_OPERAND, _MOST_ITEMS, _MOST_DEPTH, _SLOT
cdef int _PLAIN, _SUBSCRIPT, _READ, _WRITE, _ARITHMETIC, _GET
cdef long long[::1] _hot
cdef list _tracing
cdef object _ndarray, _REFUSED, _NONE, _lock
cdef frozenset _DTYPES, _SCALARS, _NUMBERS, _INERT


@cython.locals(key=Py_ssize_t, known=Py_ssize_t)
cdef Py_ssize_t hot_place(int way) except -1

cdef Py_ssize_t _size_of(array) except -1

@cython.locals(inner=Py_ssize_t)
cpdef Py_ssize_t product_size(left, right) except -1

cdef Core on_array(kind, array, Memory memory, Py_ssize_t place)

cdef _applied(Core tensor, values, how, first, second, Py_ssize_t place)
cdef _part(array, key, value)

@cython.locals(memory=Memory)
cdef array_of(Core tensor, int access)

cdef _exposed(Core tensor, int access)

cdef Memory memory_of(Core tensor)

cdef _operand(kind, value, Py_ssize_t most)

cdef argument(kind, value, list arrays, Py_ssize_t depth=*)
cdef bint is_writable(Core tensor, array) except -1
cdef bint _is_spread(mine, theirs) except -1
cdef _key(kind, key, list arrays)
cdef bint is_on(found, array) except -1
