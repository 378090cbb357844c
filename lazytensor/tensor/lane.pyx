"""Answers the plainest hot calls in C, ahead of `core`, which answers all that these decline.

Those are operators, subscripts by integers and slices, ufuncs, totals and small products, on tensors
whose memory hot work already has. Elementwise ops on arrays go onto the `tape`.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.pystate cimport PyThreadState, PyThreadState_Get
from cpython.ref cimport Py_REFCNT
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from numpy cimport ndarray, npy_intp

from ..statements cimport numbers, tape
from ..statements.loops cimport Operation
from ..statements.nest cimport MOST_RANK
from ..statements.numbers cimport WEAK_INT, Number, code_of
from ..statements.products cimport product
from ..statements.tape cimport Term
from ..statements.views cimport Span, View, owner_of, size_of, span_of, view_of
from .core cimport Core, Memory, computed, _memory_of

import functools
import operator

import numpy as np

from ..engine.costs import EAGER_SIZE, UNFUSED_SIZE
from ..runtime import places
from ..statements.rules import ROWS
from . import core
from .tracing import under_way

cnp.import_array()

cdef extern from "lane.h":
    ctypedef void* Slot
    ctypedef struct Slots "lt_slots":
        Slot dealloc, compare, product, get, set, iterate, length, truth, real, index
        Slot binary, in_place, unary

    Py_ssize_t instruction "lt_instruction" (PyThreadState* thread)
    bint has_weakrefs "lt_has_weakrefs" (PyObject* self)
    void free "lt_free" (PyObject* self, PyTypeObject* kind)
    void set_slots "lt_set_slots" (PyTypeObject* kind, Slots slots)
    void Py_SET_REFCNT(PyObject* self, Py_ssize_t count)
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t length, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t step)
    const Py_ssize_t PY_SSIZE_T_MAX, PY_SSIZE_T_MIN

    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

    ctypedef struct Thread "PyThreadState":
        unsigned long thread_id

cdef enum:
    SPARES = 64
    MOST_PICKED = 256

# In the order of `numbers.Symbol`: Python's name for each operator, and NumPy's.
cdef tuple NAMES = (
    *"lt le eq ne gt ge add sub mul truediv floordiv mod and or xor lshift rshift pow".split(),
    *"neg pos abs invert".split(),
)
cdef tuple UFUNCS = (
    np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal, np.add, np.subtract,
    np.multiply, np.divide, np.floor_divide, np.remainder, np.bitwise_and, np.bitwise_or,
    np.bitwise_xor, np.left_shift, np.right_shift, np.power, np.negative, np.positive, np.absolute,
    np.invert,
)
cdef dict OPERATIONS = {function: Operation(function) for function in (*ROWS, np.where)}
cdef tuple OPERATORS = tuple([OPERATIONS[ufunc] for ufunc in UFUNCS])
cdef tuple ON_SCALARS = tuple([getattr(operator, f"__{name}__") for name in NAMES])
cdef Operation SQUARE = OPERATIONS[np.square]
cdef object MISSING = object()

cdef npy_intp LARGE = EAGER_SIZE, MOST_VIEWED = UNFUSED_SIZE
cdef int READ = core.READ, WRITE = core.WRITE
cdef long long[::1] hot = places.hot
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
    general = {name: getattr(kind, f"__{name}__") for name in "getitem setitem delitem bool float index iter".split()}
    forward, reflected, in_places = [
        tuple([getattr(kind, f"__{prefix}{name}__", None) for name in NAMES]) for prefix in ("", "r", "i")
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


# Tensors. Python takes longer to make and free one than NumPy takes for an op on scalars.


cdef void release(PyObject* self) noexcept:
    """Free a tensor, or keep it for reuse, with its scalar, if it has never had a cell."""
    global spare_count
    if self.ob_type == <PyTypeObject*>Tensor and (<Core>self)._fields is None and not has_weakrefs(self):
        Py_SET_REFCNT(self, 1)
        if (<Core>self)._term is not None or type((<Core>self)._array) is ndarray:
            (<Core>self)._array = (<Core>self)._term = (<Core>self)._memory = None
        if spare_count < SPARES:
            spares[spare_count] = self
            spare_count += 1
            return
        Py_SET_REFCNT(self, 0)
    free(self, <PyTypeObject*>Tensor)


cdef inline Core blank(Py_ssize_t place, npy_intp size):
    global spare_count
    cdef Core tensor = None
    if spare_count:
        spare_count -= 1
        tensor = <Core>spares[spare_count]
        Py_SET_REFCNT(<PyObject*>tensor, Py_REFCNT(tensor) - 1)
    # The collector may have shown it to someone.
    if tensor is None or Py_REFCNT(tensor) != 1:
        tensor = Core.__new__(Tensor)
    tensor._place, tensor._size = place, size
    return tensor


cdef inline Core on_element(int code, char* bits, Py_ssize_t place):
    cdef Core tensor = blank(place, 1)
    tensor._array = numbers.boxed(code, bits, <object><PyObject*>tensor._array)
    return tensor


cdef Core on(value, Py_ssize_t place):
    """A tensor on a term, a view, a new array or a scalar."""
    cdef Core tensor
    if type(value) is Term or type(value) is View:
        tensor = blank(place, (<Term>value).size if type(value) is Term else size_of(span_of(value)))
        tensor._array, tensor._term = None, value
    else:
        tensor = blank(place, cnp.PyArray_SIZE(<ndarray>value) if type(value) is ndarray else 1)
        tensor._array = value
    return tensor


cdef inline held(Core tensor, int access):
    """A tensor's scalar, array, view or term, or `None` unless hot work has that access to it."""
    if tensor._memory is not None:
        if tensor._memory.thread != thread:
            tensor._memory.thread = 0
        if tensor._memory.access < access:
            return None
    return tensor._array if tensor._term is None else tensor._term


cdef inline operand(value):
    """What stands for a small tensor, and any other value but a view or a term as it is."""
    if type(value) is Tensor:
        return held(<Core>value, READ) if (<Core>value)._size < LARGE else None
    return value


cdef inline stored(value, int access):
    """A tensor's array or view, if it has one."""
    if type((<Core>value)._term) is Term:
        computed(<Core>value)
    return held(<Core>value, access)


cdef inline bint is_array(value) noexcept:
    return type(value) is View or type(value) is Term or type(value) is ndarray


# Operators


cdef applied(int symbol, left, right, Py_ssize_t place):
    """The tensor that an operator gives, or `None`."""
    cdef Number number
    cdef int code, left_code, right_code
    first, second = operand(left), operand(right)
    if is_array(first) or is_array(second):
        if symbol != numbers.POWER:
            found = tape.record(<Operation>OPERATORS[symbol], first, second, None, place, LARGE)
        else:
            found = power(first, second, place)
        # Nothing would tell us of a write into NumPy's own array.
        if found is not None and (type(left) is ndarray or type(right) is ndarray):
            found = tape.computed(found)
        return None if found is None else on(found, place)
    left_code, right_code = code_of(first), code_of(second)
    if left_code < 0 or right_code < 0:
        return None
    code = numbers.combine(symbol, first, left_code, second, right_code, &number)
    return on_element(code, number.bits, place) if code >= 0 else on_scalar(ON_SCALARS[symbol](first, second), place)


cdef inline on_scalar(value, Py_ssize_t place):
    return on(value, place) if 0 <= code_of(value) < WEAK_INT else None


cdef power(base, exponent, Py_ssize_t place):
    """For some exponents, NumPy's `**` calls another ufunc than `power`."""
    if type(exponent) is int and exponent == 2:
        return tape.record(SQUARE, base, None, None, place, LARGE)
    if is_array(exponent) or (code_of(exponent) >= 0 and exponent not in (-1, 0.5, 2)):
        return tape.record(<Operation>OPERATORS[numbers.POWER], base, exponent, None, place, LARGE)
    return None


cdef binary(left, right, int symbol):
    cdef Py_ssize_t place = hot_place(False)
    found = applied(symbol, left, right, place) if place else None
    if found is not None:
        return found
    return forward[symbol](left, right) if PyObject_TypeCheck(left, <PyTypeObject*>Tensor) else reflected[symbol](right, left)


cdef in_place(target, value, int symbol):
    cdef Py_ssize_t place = hot_place(False)
    if place and type(target) is Tensor and (<Core>target)._size < LARGE:
        written = stored(target, WRITE)
        if not is_array(written):
            # A scalar is rebound.
            found = None if written is None else applied(symbol, target, value, place)
            if found is not None:
                return found
        elif tape.update(<Operation>OPERATORS[symbol], written, operand(value), place):
            return target
    return in_places[symbol](target, value)


cdef unary(tensor, nothing, int symbol):
    cdef Py_ssize_t place = hot_place(False)
    value = operand(tensor) if place else None
    if is_array(value):
        found = tape.record(<Operation>OPERATORS[symbol], value, None, None, place, LARGE)
        if found is not None:
            return on(found, place)
    elif code_of(value) >= 0:
        return on(ON_SCALARS[symbol](value), place)
    return forward[symbol](tensor)


cdef multiplied(left, right, Py_ssize_t place, bint as_dot):
    cdef Number number
    if type(left) is not Tensor or type(right) is not Tensor:
        return None
    first, second = stored(left, READ), stored(right, READ)
    cdef Span a = span_of(first), b = span_of(second)
    # But for longer vectors that run forwards, `dot` goes another way than `matmul`.
    if as_dot and not (a.rank == b.rank == 1 and a.extents[0] > 1 and a.strides[0] > 0 and b.strides[0] > 0):
        return None
    found = product(a, b, &number)
    return on_element(a.code, number.bits, place) if found is True else None if found is None else on(found, place)


cdef matrix_product(left, right):
    cdef Py_ssize_t place = hot_place(False)
    found = multiplied(left, right, place, False) if place else None
    if found is not None:
        return found
    return left.__matmul__(right) if PyObject_TypeCheck(left, <PyTypeObject*>Tensor) else right.__rmatmul__(left)


# Python's values


cdef bint truth(Core tensor) except -1:
    return tensor._array if code_of(tensor._array) >= 0 else general["bool"](tensor)


cdef real(Core tensor):
    return float(tensor._array) if code_of(tensor._array) >= 0 else general["float"](tensor)


cdef index(Core tensor):
    cdef int64_t whole
    return whole if whole_of(tensor, &whole) else general["index"](tensor)


cdef Py_ssize_t length(Core tensor) except -1:
    if type(tensor._term) is Term:
        return (<Term>tensor._term).extents[0]
    cdef Span span = span_of(tensor._array if tensor._term is None else tensor._term)
    return span.extents[0] if span.rank > 0 else (<object>tensor).__len__()


cdef inline bint whole_of(value, int64_t* whole) noexcept:
    """Read an integer, be it Python's, NumPy's or a hot tensor, and say whether it is one."""
    if type(value) is int:
        return numbers.whole_of(value, WEAK_INT, whole)
    if type(value) is Tensor:
        value = (<Core>value)._array
    cdef int code = code_of(value)
    return code >= 0 and numbers.whole_of(value, code, whole)


# Subscripts


cdef struct Part:
    Span span
    npy_intp extents[MOST_RANK]
    npy_intp strides[MOST_RANK]


cdef bint locate(Part* part, Span whole, key) noexcept:
    """Find the elements that a key picks, if it has only indices in range, slices and `None`."""
    cdef Py_ssize_t k, count = len(<tuple>key) if type(key) is tuple else 1, extent, stride
    cdef int64_t at
    cdef int axis = 0, rank = 0
    cdef PyObject* item
    part.span = whole
    part.span.extents, part.span.strides = part.extents, part.strides
    for k in range(count if whole.rank > 0 else 0):
        item = PyTuple_GET_ITEM(key, k) if type(key) is tuple else <PyObject*>key
        extent, stride = 1, 0
        if item != <PyObject*>None:
            if axis == whole.rank:
                return False
            extent, stride = whole.extents[axis], whole.strides[axis]
            axis += 1
            if type(<object>item) is not slice:
                if not whole_of(<object>item, &at) or not -extent <= at < extent:
                    return False
                part.span.data += (at + extent if at < 0 else at) * stride
                continue
            if not narrow(<PySliceObject*>item, &part.span.data, &extent, &stride):
                return False
        if rank + whole.rank - axis >= MOST_RANK:
            return False
        part.extents[rank], part.strides[rank] = extent, stride
        rank += 1
    for axis in range(axis, whole.rank):
        part.extents[rank], part.strides[rank] = whole.extents[axis], whole.strides[axis]
        rank += 1
    part.span.rank = rank
    return whole.rank > 0


cdef inline bint narrow(PySliceObject* key, char** data, Py_ssize_t* extent, Py_ssize_t* stride) noexcept:
    cdef int64_t step = 1, first, last
    if key.step != <PyObject*>None and not (whole_of(<object>key.step, &step) and 0 < abs(step) < 1 << 30):
        return False
    first = 0 if step > 0 else PY_SSIZE_T_MAX
    last = PY_SSIZE_T_MAX if step > 0 else PY_SSIZE_T_MIN
    if key.start != <PyObject*>None and not whole_of(<object>key.start, &first):
        return False
    if key.stop != <PyObject*>None and not whole_of(<object>key.stop, &last):
        return False
    cdef Py_ssize_t start = first, stop = last
    extent[0] = PySlice_AdjustIndices(extent[0], &start, &stop, step)
    if extent[0]:
        data[0] += start * stride[0]
        stride[0] *= step
    return True


cdef get_item(tensor, key):
    cdef Part part
    cdef Core view
    cdef Py_ssize_t place = hot_place(True)
    if place and type(tensor) is Tensor:
        source = stored(tensor, READ)
        if not locate(&part, span_of(source), key):
            found = picked(span_of(source), stored(key, READ)) if type(key) is Tensor else None
            if found is not None:
                return on(found, place)
        elif not part.span.rank:
            return on_element(part.span.code, part.span.data, place)
        elif size_of(part.span) < MOST_VIEWED:
            memory = (<Core>tensor)._memory or _memory_of(<Core>tensor)
            if held(<Core>tensor, READ) is source:
                view = on(view_of(source, part.span), place)
                view._memory = memory
                return view
    return general["getitem"](tensor, key)


@cython.final
cdef class Items:
    """Steps along a tensor's first axis."""

    cdef object tensor
    cdef Py_ssize_t at, count

    def __iter__(self):
        return self

    def __next__(self):
        if self.at == self.count:
            raise StopIteration
        self.at += 1
        return get_item(self.tensor, self.at - 1)


cdef items(tensor):
    cdef Items found
    cdef Span span = span_of(stored(tensor, READ) if type(tensor) is Tensor else None)
    if span.rank < 1:
        return general["iter"](tensor)
    found = Items.__new__(Items)
    found.tensor, found.count = tensor, span.extents[0]
    return found


cdef picked(Span source, key):
    """A few elements of a vector, by a vector of indices in range."""
    cdef Span indices = span_of(key)
    cdef int64_t at
    cdef npy_intp k
    if source.rank != 1 or indices.rank != 1 or not 0 < indices.extents[0] <= MOST_PICKED:
        return None
    result = cnp.PyArray_SimpleNew(1, indices.extents, source.code)
    for k in range(indices.extents[0]):
        if not numbers.whole_at(indices.data + k * indices.strides[0], indices.code, &at) or not 0 <= at < source.extents[0]:
            return None
        memcpy(cnp.PyArray_BYTES(<ndarray>result) + k * source.itemsize, source.data + at * source.strides[0], source.itemsize)
    return result


cdef int set_item(tensor, key, PyObject* given) except -1:
    cdef Part part
    if given == NULL:
        general["delitem"](tensor, key)
        return 0
    cdef Py_ssize_t place = hot_place(True)
    if place and type(tensor) is Tensor:
        target, value = stored(tensor, WRITE), operand(<object>given)
        if locate(&part, span_of(target), key) and cnp.PyArray_ISWRITEABLE(owner_of(target)):
            if size_of(part.span) < LARGE and tape.assign(target, part.span, value, place):
                return 0
    general["setitem"](tensor, key, <object>given)
    return 0


# Functions


cdef called(Operation operation, first, second, third, Py_ssize_t place):
    if (second is MISSING) != (operation.arity < 2) or (third is MISSING) != (operation.arity < 3):
        return None
    a, b, c = operand(first), operand(second), operand(third)
    if is_array(a) or is_array(b) or is_array(c):
        found = tape.record(operation, a, b, c, place, LARGE)
        if found is not None and (type(first) is ndarray or type(second) is ndarray or type(third) is ndarray):
            found = tape.computed(found)
        return None if found is None else on(found, place)
    if code_of(a) < 0 or operation.arity == 3 or (operation.arity == 2 and code_of(b) < 0):
        return None
    return on_scalar(operation.function(a) if operation.arity == 1 else operation.function(a, b), place)


cdef outer(Operation operation, first, second, Py_ssize_t place):
    cdef Part column
    if type(first) is not Tensor or type(second) is not Tensor or operation.arity != 2:
        return None
    left, right = stored(first, READ), stored(second, READ)
    if span_of(left).rank != 1 or span_of(right).rank != 1:
        return None
    locate(&column, span_of(left), (slice(None), None))
    found = tape.record(operation, view_of(left, column.span), right, None, place, LARGE)
    return None if found is None else on(found, place)


cdef total(Operation operation, tensor, axis, dict named, Py_ssize_t place):
    cdef int known = 0
    keepdims = False
    if named:
        known = (axis is MISSING and "axis" in named) + ("keepdims" in named)
        axis, keepdims = named.get("axis", axis), named.get("keepdims", False)
    if type(tensor) is not Tensor or len(named) != known or type(keepdims) is not bool:
        return None
    found = tape.reduced(operation, operand(tensor), None if axis is MISSING else axis, keepdims, place)
    return None if found is None else on(found, place)


cdef enum Way:
    CALL, OUTER, TOTAL, DOT

cdef dict WAYS = {"__call__": CALL, "outer": OUTER, "total": TOTAL, "dot": DOT}


cdef answer(int way, Operation operation, first, second, third, dict named):
    cdef Py_ssize_t place = hot_place(False)
    if not place or operation is None or first is MISSING:
        return None
    if way == CALL:
        return None if named else called(operation, first, second, third, place)
    if third is not MISSING:
        return None
    if way == TOTAL:
        return total(operation, first, second, named, place)
    if named:
        return None
    return outer(operation, first, second, place) if way == OUTER else multiplied(first, second, place, True)


cdef tuple given_of(first, second, third, tuple rest):
    if third is not MISSING:
        return (first, second, third, *rest)
    return () if first is MISSING else (first,) if second is MISSING else (first, second)


def function(general, str way, ufunc):
    """A function whose plainest hot calls are answered in one way, by a ufunc's loops."""
    cdef Operation operation = OPERATIONS[ufunc]
    cdef int number = WAYS[way]

    def call(first=MISSING, second=MISSING, third=MISSING, /, *rest, **named):
        found = None if rest else answer(number, operation, first, second, third, named)
        return general(*given_of(first, second, third, rest), **named) if found is None else found

    return functools.update_wrapper(call, general)


def ufunc_method(general, str way):
    """The same for a method of an object that has one of NumPy's ufuncs as `_numpy`."""
    cdef int number = WAYS.get(way, -1)
    cdef dict known = {}

    def method(self, first=MISSING, second=MISSING, third=MISSING, /, *rest, **named):
        operation = known.get(self)
        if operation is None:
            operation = known[self] = OPERATIONS.get(self._numpy)
        found = None if rest else answer(number, <Operation>operation, first, second, third, named)
        return general(self, *given_of(first, second, third, rest), **named) if found is None else found

    return general if number < 0 else functools.update_wrapper(method, general)


cdef protocol(general):
    """`__array_ufunc__`, through which the operators of NumPy's scalars come."""
    cdef dict symbols = {UFUNCS[symbol]: symbol for symbol in range(numbers.ADD, numbers.DIVIDE + 1)}

    def method(self, ufunc, how, first=MISSING, second=MISSING, /, *rest, **named):
        cdef Py_ssize_t place = hot_place(False)
        found = None
        if place and not rest and not named and how == "__call__":
            symbol = symbols.get(ufunc) if second is self and first is not self else None
            if symbol is not None:
                found = applied(symbol, first, second, place)
            else:
                found = answer(CALL, OPERATIONS.get(ufunc), first, second, MISSING, named)
        if found is not None:
            return found
        return general(self, ufunc, how, *given_of(first, second, MISSING, ()), *rest, **named)

    return functools.update_wrapper(method, general)
