# cython: boundscheck=False
"""Answers the plainest hot calls in C, ahead of `core`, which answers all that these decline.

Those are operators, subscripts by integers and slices, ufuncs, totals and small products, on
tensors whose memory hot work already has. Elementwise ops on arrays go onto the `tape`.
"""

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.pystate cimport PyThreadState, PyThreadState_Get
from cpython.ref cimport Py_REFCNT
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from numpy cimport ndarray, npy_intp

from ..engine.journal cimport Head
from ..statements cimport numbers, tape
from ..statements.loops cimport Operation
from ..statements.nest cimport MOST_RANK
from ..statements.numbers cimport WEAK_INT, Number, code_of
from ..statements.picks cimport picked
from ..statements.products cimport product
from ..statements.tape cimport Term
from ..statements.views cimport Span, View, owner_of, size_of, span_of, view_of
from . cimport primitives, recorder
from .core cimport memory_of
from .fields cimport Core, Memory, computed

import functools
import operator

import numpy as np

from ..engine.costs import EAGER_SIZE, UNFUSED_SIZE
from ..engine.retention import past
from ..runtime import places
from ..statements.rules import ROWS
from . import fields
from .flat import next_item
from .recorder import NOTHING
from .tracing import under_way

cnp.import_array()

cdef extern from "lanes/slots.h":
    ctypedef void* Slot
    ctypedef struct Slots "lt_slots":
        Slot dealloc, compare, product, get, set, iterate, length, truth, real, index
        Slot binary, in_place, unary

    Py_ssize_t instruction "lt_instruction" (PyThreadState* thread)
    bint has_weakrefs "lt_has_weakrefs" (PyObject* self)
    void free "lt_free" (PyObject* self, PyTypeObject* kind)
    void set_slots "lt_set_slots" (PyTypeObject* kind, Slots slots)
    void PyObject_GC_Track(PyObject* self)
    void PyObject_GC_UnTrack(PyObject* self)
    void Py_SET_REFCNT(PyObject* self, Py_ssize_t count)
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t, Py_ssize_t*, Py_ssize_t*, Py_ssize_t)
    const Py_ssize_t PY_SSIZE_T_MAX, PY_SSIZE_T_MIN

    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

    ctypedef struct Thread "PyThreadState":
        unsigned long thread_id

cdef enum:
    SPARES = 64

# In the order of `numbers.Symbol`: Python's name for each operator, and NumPy's.
cdef tuple NAMES = (
    *"lt le eq ne gt ge add sub mul truediv floordiv mod and or xor lshift rshift pow".split(),
    *"neg pos abs invert".split(),
)
cdef tuple UFUNCS = (
    np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal, np.add,
    np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.bitwise_and,
    np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift, np.power, np.negative,
    np.positive, np.absolute, np.invert,
)
cdef dict OPERATIONS = {function: Operation(function) for function in (*ROWS, np.where)}
cdef tuple OPERATORS = tuple([OPERATIONS[ufunc] for ufunc in UFUNCS])
cdef tuple ON_SCALARS = tuple([getattr(operator, f"__{name}__") for name in NAMES])
cdef Operation SQUARE = OPERATIONS[np.square]
cdef object MISSING = NOTHING, MATMUL = operator.matmul, GETITEM = operator.getitem

cdef npy_intp LARGE = EAGER_SIZE, MOST_VIEWED = UNFUSED_SIZE
cdef int READ = fields.READ, WRITE = fields.WRITE
cdef long long[::1] hot = places.hot, uncounted = places.uncounted
cdef Head journal = past
cdef Py_ssize_t SLOT = places.SLOTS - 1
cdef list tracing = under_way

cdef object Tensor
cdef dict general
cdef tuple forward, reflected, in_places
cdef PyObject* spares[SPARES]
cdef int spare_count = 0
cdef unsigned long thread = 0


def install(kind):
    """Answer the plainest operators and subscripts of a class before its own methods do."""
    global Tensor, general, forward, reflected, in_places
    Tensor = kind
    others = "getitem setitem delitem bool float index iter".split()
    general = {name: getattr(kind, f"__{name}__") for name in others}
    forward, reflected, in_places = [
        tuple([getattr(kind, f"__{prefix}{name}__", None) for name in NAMES])
        for prefix in ("", "r", "i")
    ]
    kind.__array_ufunc__ = protocol(kind.__array_ufunc__)
    cdef Slots slots = Slots(
        dealloc=<void*>release, compare=<void*>binary, product=<void*>matrix_product,
        get=<void*>get_item, set=<void*>set_item, iterate=<void*>items, length=<void*>length,
        truth=<void*>truth, real=<void*>real, index=<void*>index,
        binary=<void*>binary, in_place=<void*>in_place, unary=<void*>unary,
    )
    set_slots(<PyTypeObject*>kind, slots)


cdef inline Py_ssize_t hot_place(bint subscript) noexcept:
    """The key of the caller's place if that is hot, and otherwise 0."""
    global thread
    cdef PyThreadState* state = PyThreadState_Get()
    cdef Py_ssize_t key = instruction(state) + subscript
    thread = (<Thread*>state).thread_id
    return key if hot[key & SLOT] == key and not tracing else 0


cdef inline bint is_unrecorded(Py_ssize_t place) noexcept:
    """Whether the journal is paused, in which case a run on scalars is only counted."""
    if journal.is_paused:
        uncounted[place & SLOT] += 1
    return journal.is_paused


include "lanes/tensors.pxi"
include "lanes/operators.pxi"
include "lanes/conversions.pxi"
include "lanes/subscripts.pxi"
include "lanes/functions.pxi"
