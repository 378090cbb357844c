# spans.py, for compiled code, in which a view may also be a `View`.

cimport numpy as cnp
from libc.string cimport memcmp
from numpy cimport ndarray, npy_intp

from ..statements.views cimport Span, View, size_of, span_of

cdef extern from "Python.h":
    """
    #include <numpy/ndarraytypes.h>
    #if PY_VERSION_HEX < 0x030C0000
    #include <internal/pycore_frame.h>
    #endif

    static inline Py_ssize_t lt_caller_position(void) {
    #if PY_VERSION_HEX < 0x030C0000
        struct _PyInterpreterFrame* frame = PyThreadState_Get()->cframe->current_frame;
        frame = frame ? frame->previous : NULL;
        return frame ? (Py_ssize_t)frame->prev_instr : 0;
    #else
        PyFrameObject* frame = PyEval_GetFrame();
        if (!frame || !(frame = PyFrame_GetBack(frame))) return 0;
        PyCodeObject* code = PyFrame_GetCode(frame);
        Py_ssize_t position = (Py_ssize_t)code + PyFrame_GetLasti(frame);
        Py_DECREF(code);
        Py_DECREF(frame);
        return position;
    #endif
    }

    static inline npy_intp lt_first_extent(int rank, npy_intp* extents) {
        return rank && extents[0] < 1 << 22 ? extents[0] : 0;
    }

    /* The last few hundred layouts are remembered, so that a loop makes none. */
    static inline PyObject* lt_layout(int rank, npy_intp* extents, npy_intp* strides) {
        static PyObject* known[256];
        int64_t numbers[2 * NPY_MAXDIMS];
        uint64_t hash = rank;
        int k, count = 2 * rank;
        for (k = 0; k < rank; k++) {
            numbers[2 * k] = extents[k] - (k ? 0 : lt_first_extent(rank, extents));
            numbers[2 * k + 1] = strides[k];
            hash = (hash + numbers[2 * k] * 1009 + strides[k]) * 0x9E3779B97F4A7C15u;
        }
        PyObject** slot = &known[hash >> 56];
        int is_known = *slot && PyBytes_GET_SIZE(*slot) == 8 * count;
        for (k = 0; is_known && k < count; k++) {
            is_known = !memcmp(PyBytes_AS_STRING(*slot) + 8 * k, numbers + k, 8);
        }
        if (!is_known) Py_XSETREF(*slot, PyBytes_FromStringAndSize((char*)numbers, 8 * count));
        return Py_XNewRef(*slot);
    }
    """
    void hide "PyObject_GC_UnTrack" (object items)
    Py_ssize_t caller_position "lt_caller_position" ()
    npy_intp _first_extent "lt_first_extent" (int rank, npy_intp* extents)
    object _layout "lt_layout" (int rank, npy_intp* extents, npy_intp* strides)


cdef inline Span _span(part) noexcept:
    """Unlike `span_of`, it takes an array of any dtype."""
    cdef Span span
    if type(part) is not ndarray:
        return span_of(part)
    span.data, span.rank = <char*>cnp.PyArray_DATA(<ndarray>part), cnp.PyArray_NDIM(<ndarray>part)
    span.extents, span.strides = cnp.PyArray_DIMS(<ndarray>part), cnp.PyArray_STRIDES(<ndarray>part)
    span.code, span.itemsize = 0, 0
    return span


cdef inline npy_intp count(part) noexcept:
    return size_of(_span(part))


cdef inline npy_intp first_extent(part) noexcept:
    cdef Span span = _span(part)
    return _first_extent(max(span.rank, 0), span.extents)


cdef inline layout(part):
    cdef Span span = _span(part)
    return _layout(max(span.rank, 0), span.extents, span.strides)


cdef inline npy_intp offset(part, storage) noexcept:
    return _span(part).data - _span(storage).data


cdef inline bint is_same(first, second) noexcept:
    cdef Span a = _span(first), b = _span(second)
    cdef int axis
    if a.rank < 0 or a.rank != b.rank or a.data != b.data:
        return False
    for axis in range(a.rank):
        if a.extents[axis] != b.extents[axis] or a.strides[axis] != b.strides[axis]:
            return False
    return True


cdef inline bint is_equal(ndarray first, ndarray second) noexcept:
    cdef Span a = _span(first), b = _span(second)
    if a.rank != b.rank or cnp.PyArray_TYPE(first) != cnp.PyArray_TYPE(second):
        return False
    if not (cnp.PyArray_IS_C_CONTIGUOUS(first) and cnp.PyArray_IS_C_CONTIGUOUS(second)):
        return False
    if memcmp(a.extents, b.extents, a.rank * sizeof(npy_intp)):
        return False
    return not memcmp(a.data, b.data, size_of(a) * cnp.PyArray_ITEMSIZE(first))
