# The C types of recorder.py, which runs unchanged without them.

cimport cython

from ..engine.journal cimport Epoch, Head, word
from . cimport spans
from .fields cimport Core, Memory

cdef word _CONSTANT, _CALL, _VIEW, _WRITE, _OFFSET_BITS
cdef word _MOST_GIVEN, _SLOT, _EARNED, _ELEMENTS_PER_STEP, _MINOR, _MINOR_COST
cdef word _OVERHEAD, _STEP_BYTES, _ARRAY_BYTES, _CALLED_BYTES, _MOST_KEPT
cdef Head _head
cdef word[::1] _has_faulted
cdef list _marks
cdef object _nothing, _ndarray, _FLOATS, _is_finite, _new


@cython.final
cdef class Mark:
    cdef word place, caller, first, second, third
    cdef object site, last
    cdef word[::1] runs


@cython.locals(caller=word, slot=word, mark=Mark)
cdef Mark counted(word place)

cdef bint _is_recording(word size) except -1
cdef word _turn_if_due() except -1

@cython.locals(step=word)
cdef word _storage(Core tensor) except -1

cdef word _add(word kind, how, Mark mark, word first, word second, word extra) except -1

@cython.locals(placed=word)
cdef word _placed(part, storage, Mark mark) except? -1
cpdef word view_step(storage, word step, part, Mark mark) except -1
cdef _held(Core tensor)

@cython.locals(step=word, memory=Memory)
cdef word _step_of(value, Mark mark) except -1

cdef _snapshot(array)

@cython.locals(mark=Mark, left=word, right=word)
cdef Core applied(Core result, how, first, second, word place)

cdef Core checked(Core result, how, first, second, word place)
cdef bint _is_spoilt(value) except -1

@cython.locals(mark=Mark, extra=word)
cdef Core picked(Core result, Core tensor, part, word place)

cdef Core element(Core result, word step, word offset)
cdef bint _is_among(Core tensor, args) except -1
cdef _whole(Core tensor)

@cython.locals(mark=Mark, step=word, parts=tuple, k=Py_ssize_t)
cdef called(result, how, args, kwargs, word place)

cdef word _call_step(how, args, kwargs, Mark mark) except -1

@cython.locals(step=word)
cdef _form(value, list steps, Mark mark)

@cython.locals(k=Py_ssize_t)
cdef bint _is_alike(first, second) except -1

cdef word _weigh(word nbytes) except -1
cdef word _own_step(value) except -1

@cython.locals(mark=Mark)
cdef Core given(Core result, again, word place)

@cython.locals(step=word)
cdef word touch(Core target) except -1

@cython.locals(mark=Mark)
cdef word written(Core target, part, value, word place) except -1

@cython.locals(mark=Mark, step=word)
cdef word updated(Core target, how, value, word place) except -1

@cython.locals(mark=Mark, step=word)
cdef word replaced(Core target, how, args, kwargs, word place) except -1

cdef word stored(Core target, key, part, value, word place) except -1

@cython.locals(step=word, extra=word, memory=Memory)
cdef word _wrote(Core target, part, word value, Mark mark) except -1
