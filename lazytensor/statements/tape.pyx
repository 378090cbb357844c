"""Puts off elementwise ops on arrays, so that a statement's ops run together.

A term is an op whose operands are arrays, numbers or other terms of its shape. It is computed, with
the operands that nothing else holds, when its values are needed or written somewhere. Every term
is computed before any array is overwritten, and before its own place comes round again.

The GIL guards the tape. Python code, which may switch threads, runs only while the tape is whole.
"""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_REFCNT, Py_XDECREF
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from numpy cimport ndarray

from . cimport forms
from .loops cimport cast, pack
from .nest cimport MOST_STEPS, Nest, Step
from .numbers cimport WEAK_FLOAT, WEAK_INT, bits_of, code_of, whole_of
from .picks cimport placed
from .views cimport View, array_of, owner_of, size_of, span_of, view_of
from .windows cimport APART, SAME, TANGLED, add_number, add_total, add_window, blank
from .windows cimport broadcasts, has_dense_rows, is_nested, is_row_major, is_same, overlap

import warnings

from numpy._core.umath import _extobj_contextvar

from ..runtime.faults import noted
from . import faults

cnp.import_array()

cdef extern from "Python.h":
    bint PyGC_Disable()
    bint PyGC_Enable()

cdef enum:
    # Fewer elements are computed at once, so that they warn at once too.
    LEAST_DEFERRED = 16
    # NumPy lets other threads run during an op on this many, which is better if there are some.
    LEAST_SHARED = 4096
    # They are taken to be gone after this many such ops in a row, whose muted faults go unnoted.
    CROWDED_OPS = 64
    PLACES = 1 << 14

# The tape links the terms that anything but one other term may ask for.
cdef PyObject* newest = NULL
cdef PyObject* pending_at[PLACES]
cdef object modes_variable = _extobj_contextvar, known_modes = None, known_filter = None
cdef dict warnings_names = vars(warnings)
cdef list known_filters = None, copied_filters = None
cdef long long[::1] is_needed = noted.is_needed
cdef int known_watched = 0, known_need = 0
cdef unsigned long last_thread = PyThread_get_thread_ident()
cdef int crowded = 0
cdef size_t settlements = 0


@cython.no_gc
@cython.freelist(64)
cdef class Term:
    def __dealloc__(self):
        unlink(self)
        drop_operands(self)

    @property
    def shape(self):
        return tuple([self.extents[axis] for axis in range(self.rank)])

    @property
    def dtype(self):
        return cnp.PyArray_DescrFromType(self.code)


cdef inline PyObject** slot_of(Py_ssize_t place) noexcept:
    """Where the term that a place has on the tape is noted. Some places share one."""
    return pending_at + ((place >> 1) & (PLACES - 1))


cdef inline void link(Term term) noexcept:
    global newest
    term.older, newest = newest, <PyObject*>term
    if term.older:
        (<Term>term.older).newer = newest


cdef inline void unlink(Term term) noexcept:
    global newest
    if term.older:
        (<Term>term.older).newer = term.newer
    if term.newer:
        (<Term>term.newer).older = term.older
    elif newest == <PyObject*>term:
        newest = term.older
    term.older = term.newer = NULL
    if slot_of(term.place)[0] == <PyObject*>term:
        slot_of(term.place)[0] = NULL


cdef inline void drop_operands(Term term) noexcept:
    cdef PyObject* operands[3]
    cdef int j
    for j in range(3):
        operands[j], term.operands[j] = term.operands[j], NULL
    for j in range(3):
        Py_XDECREF(operands[j])


cdef inline bint is_pending(value) noexcept:
    return type(value) is Term and (<Term>value).array is None


cpdef int settle() except -1:
    """Compute every term, and stop any write that is under way: some memory is changing hands."""
    global settlements
    settlements += 1
    while newest:
        computed(<object>newest)
    return 0


cdef int settle_but(Term kept) except -1:
    cdef PyObject* term = newest
    while term:
        if term == <PyObject*>kept:
            term = (<Term>term).older
        else:
            computed(<object>term)
            term = newest
    return 0


include "terms/recording.pxi"
include "terms/running.pxi"
include "terms/writing.pxi"
include "terms/folding.pxi"
