# The C types of deferral.py, which runs unchanged without them.

cimport cython

from . cimport parting, primitives, spans
from .fields cimport Core

cdef bint _IS_COMPILED
cdef int _FUNCTION, _GET, _SET, _NEW, _FIRST, _NOTHING
cdef Py_ssize_t _LARGE, _EAGER, _MOST_ITEMS, _MOST_DEPTH
cdef unsigned long _main
cdef object _REFUSED, _OVER
cdef object _recurrence, _lock, _reference, _is_nested, _modes, _scope, _sites
cdef frozenset _PLAIN, _SCALARS, _UNCOMPILED
cdef list _tracing
cdef dict _entries


@cython.final
cdef class Value:
    cdef public Py_ssize_t number, size, input
    cdef public object guise, shape, dtype, scalar
    cdef public Value storage, mask


@cython.final
cdef class Turn:
    cdef public object step
    cdef public tuple values, written
    cdef public int answer
    cdef public dict onward
    cdef Turn last
    cdef list key
    cdef Py_ssize_t position, caller
    cdef object site
    cdef long long[::1] counter


@cython.final
cdef class Passage:
    cdef object __weakref__
    cdef public Turn turn, ended_at
    cdef public bint is_named, is_torn
    cdef public object passage
    cdef public list inputs, tensors, runs, numbers, offsets, given


@cython.final
cdef class _State:
    cdef public Turn root
    cdef public object latest, kind
    cdef public tuple asked
    cdef public bint is_away


cdef _State _state

cdef Passage _current()
cpdef bint is_named() except -1
cpdef bint is_awaited(Core tensor) except -1
cpdef bint takes_new(double size) except -1

@cython.locals(found=int)
cdef int _is_wanted(values, Py_ssize_t depth) except -2

cdef bint _is_asked_for() except -1
cdef bint _is_deferred(tuple args) except -1
cpdef bint takes(Core tensor) except -1
cpdef deferred(lazy, int way, tuple args, dict kwargs)

@cython.locals(position=Py_ssize_t, caller=Py_ssize_t, turn=Turn)
cdef _site(Passage passage)

@cython.locals(passage=Passage, asked=tuple)
cdef _answer(lazy, int way, tuple args, dict kwargs)

@cython.locals(at=Py_ssize_t, mark=Py_ssize_t, is_operator=bint, before=Turn, turn=Turn)
cdef _noted(Passage passage, list key, int way, tuple args, dict kwargs)

cdef Core _made(Passage passage, Value value)
cdef bint _described(Passage passage, value, list key, Py_ssize_t depth=*) except -1

@cython.locals(fields=tuple)
cdef Value _value_of(Passage passage, Core tensor)

cdef bint _taken(Passage passage, cell) except -1

@cython.locals(number=Py_ssize_t)
cpdef dict living(Passage passage)

@cython.locals(place=Py_ssize_t)
cpdef tuple remains(list inputs, dict made, asked)
