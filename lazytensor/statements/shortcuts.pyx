"""Makes NumPy's plainest small calls without its dispatch. Each gives `None` for any other call."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.string cimport memcmp
from numpy cimport ndarray, npy_intp

from .loops cimport Loop, Operation, code_of
from .nest cimport MOST_RANK, faults
from .tape cimport Term, computed, record, reduced

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    """
    #define lt_view(array, rank, shape, strides, data) PyArray_NewFromDescr( \
        &PyArray_Type, (PyArray_Descr*)Py_NewRef(PyArray_DESCR(array)), rank, shape, strides, \
        data, PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, NULL)
    #define lt_is_integer(value) PyArray_IsScalar(value, Integer)
    #define lt_is_scalar_of(value, array) Py_IS_TYPE(value, PyArray_DESCR(array)->typeobj)
    """
    ndarray new_view "lt_view" (ndarray array, int rank, npy_intp* shape, npy_intp* strides, char* data)
    bint is_integer "lt_is_integer" (object value)
    bint is_scalar_of "lt_is_scalar_of" (object value, ndarray array)
    int PyArray_SetBaseObject(ndarray array, object base) except -1
    Py_ssize_t PyNumber_AsSsize_t(object number, void* error) except? -1
    int PySlice_Unpack(object key, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t* step) except -1
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t length, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t step)

cdef enum:
    # A larger product gains nothing here, and NumPy lets other threads run beside it.
    MOST_TERMS = 1 << 15

cdef Operation MATMUL = Operation(np.matmul)
cdef tuple COLUMN = (slice(None), None)


# Functions


cdef class Shortcut:
    """Answers plain calls of one function, whose results have fewer than `most` elements."""

    def __init__(self, function, npy_intp most):
        self.operation, self.most = Operation(function), most

    cdef answer(self, first, second, third, int count, dict named, Py_ssize_t place):
        return None


cdef class Call(Shortcut):
    cdef answer(self, first, second, third, int count, dict named, Py_ssize_t place):
        if named or count != self.operation.arity:
            return None
        if is_array(first) or is_array(second) or is_array(third):
            return record(self.operation, first, second, third, place, self.most)
        if count == 3 or code_of(first) < 0 or (count == 2 and code_of(second) < 0):
            return None
        found = self.operation.function(first) if count == 1 else self.operation.function(first, second)
        # Python's largest integers give objects, and the root of a small one is a half.
        return found if type(found) is not int and code_of(found) >= 0 else None


cdef class Outer(Shortcut):
    cdef answer(self, first, second, third, int count, dict named, Py_ssize_t place):
        if named or count != 2 or self.operation.arity != 2:
            return None
        first, second = computed(first), computed(second)
        if not (is_vector(first) and is_vector(second)):
            return None
        return record(self.operation, pick(first, COLUMN), second, None, place, self.most)


cdef class Total(Shortcut):
    """`sum` and its like, which fold every axis unless they are given one."""

    cdef answer(self, first, second, third, int count, dict named, Py_ssize_t place):
        cdef int known = 0
        keepdims = False
        if named:
            known = (count == 1 and "axis" in named) + ("keepdims" in named)
            second, keepdims = named.get("axis", second), named.get("keepdims", False)
        if not 0 < count < 3 or len(named) != known or type(keepdims) is not bool:
            return None
        return reduced(self.operation, first, second, keepdims, place)


cdef class Dot(Shortcut):
    cdef answer(self, first, second, third, int count, dict named, Py_ssize_t place):
        if named or count != 2:
            return None
        first, second = computed(first), computed(second)
        # For anything else, `dot` goes another way than `matmul`.
        return product(first, second) if is_forward(first) and is_forward(second) else None


def shortcut_for(function, str way, npy_intp most):
    kind = {"__call__": Call, "outer": Outer, "total": Total, "dot": Dot}.get(way)
    return kind and kind(function, most)


cdef inline bint is_array(value) noexcept:
    return type(value) is Term or type(value) is ndarray


cdef inline bint is_vector(value) noexcept:
    return type(value) is ndarray and cnp.PyArray_NDIM(<ndarray>value) == 1


cdef inline bint is_forward(value) noexcept:
    if not is_vector(value):
        return False
    return cnp.PyArray_DIM(<ndarray>value, 0) > 1 and cnp.PyArray_STRIDE(<ndarray>value, 0) > 0


cdef product(left, right):
    """`left @ right`, for two arrays."""
    cdef ndarray a = <ndarray>left, b = <ndarray>right
    cdef int code = code_of(a), tall = cnp.PyArray_NDIM(a) - 1, wide = cnp.PyArray_NDIM(b) - 1
    if code < 0 or code != code_of(b) or not (0 <= tall <= 1 and 0 <= wide <= 1):
        return None
    cdef npy_intp rows = cnp.PyArray_DIM(a, 0) if tall else 1, inner = cnp.PyArray_DIM(a, tall)
    cdef npy_intp columns = cnp.PyArray_DIM(b, 1) if wide else 1
    cdef Loop loop = MATMUL.loop_for(code, code, 0)
    if loop is None or inner != cnp.PyArray_DIM(b, 0) or not 0 < <double>rows * inner * columns < MOST_TERMS:
        return None
    cdef npy_intp extents[4]
    cdef npy_intp strides[9]
    cdef char* data[3]
    cdef double number[2]
    cdef ndarray result = None
    extents[0], extents[1] = rows if tall else columns, columns
    if tall or wide:
        result = cnp.PyArray_SimpleNew(tall + wide, extents, code)
    extents[0], extents[1], extents[2], extents[3] = 1, rows, inner, columns
    strides[0] = strides[1] = strides[2] = 0
    strides[3], strides[4] = cnp.PyArray_STRIDE(a, 0) * tall, cnp.PyArray_STRIDE(a, tall)
    strides[5], strides[6] = cnp.PyArray_STRIDE(b, 0), cnp.PyArray_STRIDE(b, wide) * wide
    strides[7], strides[8] = columns * loop.output.itemsize * tall, loop.output.itemsize * wide
    data[0], data[1] = <char*>cnp.PyArray_DATA(a), <char*>cnp.PyArray_DATA(b)
    data[2] = <char*>number if result is None else <char*>cnp.PyArray_DATA(result)
    faults()
    loop.function(data, extents, strides, loop.extra)
    if faults():
        return None
    return cnp.PyArray_ToScalar(number, a) if result is None else result


# Subscripts


cdef struct Window:
    char* data
    int rank
    npy_intp shape[MOST_RANK + 1]
    npy_intp strides[MOST_RANK + 1]


cdef inline bint narrow(Window* window, ndarray array, int* axis, part) except -1:
    """Apply one part of a key, unless it is anything but an index in range, a slice or `None`."""
    cdef Py_ssize_t start, stop, step, extent = 1, stride = 0
    if window.rank >= MOST_RANK:
        return False
    if part is not None:
        if axis[0] >= cnp.PyArray_NDIM(array):
            return False
        extent, stride = cnp.PyArray_DIM(array, axis[0]), cnp.PyArray_STRIDE(array, axis[0])
        axis[0] += 1
        if type(part) is slice:
            PySlice_Unpack(part, &start, &stop, &step)
            extent = PySlice_AdjustIndices(extent, &start, &stop, step)
            if extent:
                window.data, stride = window.data + start * stride, stride * step
        elif type(part) is int or is_integer(part):
            start = PyNumber_AsSsize_t(part, NULL)
            start += extent if start < 0 else 0
            window.data += start * stride
            return 0 <= start < extent
        else:
            return False
    window.shape[window.rank], window.strides[window.rank] = extent, stride
    window.rank += 1
    return True


cdef inline bint locate(Window* window, ndarray array, key) except -1:
    cdef int axis = 0
    window.data, window.rank = <char*>cnp.PyArray_DATA(array), 0
    if type(key) is not tuple:
        if not narrow(window, array, &axis, key):
            return False
    else:
        for part in <tuple>key:
            if not narrow(window, array, &axis, part):
                return False
    if window.rank + cnp.PyArray_NDIM(array) - axis > MOST_RANK:
        return False
    while axis < cnp.PyArray_NDIM(array):
        window.shape[window.rank] = cnp.PyArray_DIM(array, axis)
        window.strides[window.rank] = cnp.PyArray_STRIDE(array, axis)
        window.rank, axis = window.rank + 1, axis + 1
    return True


cdef pick(array, key):
    """`array[key]`, if that is a view or one element."""
    cdef Window window
    if not locate(&window, <ndarray>array, key):
        return None
    if not window.rank:
        return cnp.PyArray_ToScalar(window.data, <ndarray>array)
    view = new_view(<ndarray>array, window.rank, window.shape, window.strides, window.data)
    Py_INCREF(array)
    PyArray_SetBaseObject(view, array)
    return view


cdef bint put(array, key, value) except -1:
    """Do `array[key] = value` if that is one element of the value's type, or changes nothing."""
    cdef Window window
    cdef ndarray given = <ndarray>value
    if not cnp.PyArray_ISBEHAVED(<ndarray>array) or not locate(&window, <ndarray>array, key):
        return False
    if type(value) is ndarray:
        return window.rank and cnp.PyArray_TYPE(given) == cnp.PyArray_TYPE(<ndarray>array) and shows(given, &window)
    if window.rank or not is_scalar_of(value, <ndarray>array):
        return False
    cnp.PyArray_ScalarAsCtype(value, window.data)
    return True


cdef inline bint shows(ndarray array, Window* window) noexcept:
    cdef size_t size = window.rank * sizeof(npy_intp)
    if cnp.PyArray_DATA(array) != window.data or cnp.PyArray_NDIM(array) != window.rank:
        return False
    return not (memcmp(cnp.PyArray_DIMS(array), window.shape, size) or memcmp(cnp.PyArray_STRIDES(array), window.strides, size))
