cimport cython
cimport numpy as cnp
from numpy cimport ndarray, npy_intp

from .nest cimport MOST_RANK


cdef struct Span:
    # Strided elements, whatever holds them. The rank is -1 where there are none that loops take.
    char* data
    int rank, code, itemsize
    npy_intp* extents
    npy_intp* strides


@cython.final
cdef class View:
    cdef ndarray owner
    cdef char* data
    cdef int rank
    cdef npy_intp extents[MOST_RANK]
    cdef npy_intp strides[MOST_RANK]


cdef inline Span span_of(value) noexcept:
    """The elements of an array or a view."""
    cdef Span span = Span(NULL, -1, 0, 0, NULL, NULL)
    if type(value) is View:
        span.data, span.rank = (<View>value).data, (<View>value).rank
        span.extents, span.strides = (<View>value).extents, (<View>value).strides
        span.code, span.itemsize = (
            cnp.PyArray_TYPE((<View>value).owner), cnp.PyArray_ITEMSIZE((<View>value).owner)
        )
    elif type(value) is ndarray and is_plain(<ndarray>value):
        span.data, span.rank = (
            <char*>cnp.PyArray_DATA(<ndarray>value), cnp.PyArray_NDIM(<ndarray>value)
        )
        span.extents, span.strides = (
            cnp.PyArray_DIMS(<ndarray>value), cnp.PyArray_STRIDES(<ndarray>value)
        )
        span.code, span.itemsize = (
            cnp.PyArray_TYPE(<ndarray>value), cnp.PyArray_ITEMSIZE(<ndarray>value)
        )
    return span


cdef inline bint is_plain(ndarray array) noexcept:
    cdef int code = cnp.PyArray_TYPE(array)
    if code > cnp.NPY_CDOUBLE or code == cnp.NPY_LONGDOUBLE or cnp.PyArray_NDIM(array) > MOST_RANK:
        return False
    return cnp.PyArray_ISBEHAVED_RO(array)


cdef inline ndarray owner_of(value):
    return (<View>value).owner if type(value) is View else <ndarray>value


cdef inline npy_intp size_of(Span span) noexcept:
    cdef npy_intp size = 1
    cdef int axis
    for axis in range(span.rank):
        size *= span.extents[axis]
    return size


cdef View view_of(source, Span span)
cdef ndarray array_of(View view)
