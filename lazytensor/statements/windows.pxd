# Describes NumPy's arrays as the windows of a nest.

cimport numpy as cnp
from numpy cimport ndarray, npy_intp

from .nest cimport Nest

cdef enum:
    APART, SAME, TANGLED


cdef inline bint is_row_major(ndarray array) noexcept:
    """Whether no axis has a longer stride than an earlier one, broadcast axes aside."""
    cdef npy_intp inner = 0, stride
    cdef int axis
    for axis in reversed(range(cnp.PyArray_NDIM(array))):
        stride = abs(cnp.PyArray_STRIDE(array, axis))
        if stride and cnp.PyArray_DIM(array, axis) > 1:
            if stride < inner:
                return False
            inner = stride
    return True


cdef inline bint is_nested(ndarray array) noexcept:
    """Whether each stride passes all that the later axes span, so that no element is there twice."""
    cdef npy_intp span = cnp.PyArray_ITEMSIZE(array), stride
    cdef int axis
    for axis in reversed(range(cnp.PyArray_NDIM(array))):
        stride = abs(cnp.PyArray_STRIDE(array, axis))
        if cnp.PyArray_DIM(array, axis) > 1 and stride < span:
            return False
        span += stride * (cnp.PyArray_DIM(array, axis) - 1)
    return True


cdef inline void blank(Nest* nest, int rank, npy_intp* extents) noexcept:
    cdef int axis
    nest.rank, nest.windows, nest.steps = rank, 0, 0
    nest.start, nest.in_place, nest.compiles = NULL, False, True
    for axis in range(rank):
        nest.shape[axis] = extents[axis]


cdef inline int add_window(Nest* nest, ndarray array) noexcept:
    """Add an array, broadcast to the nest's shape, and return its number."""
    cdef int axis, own, k = nest.windows
    nest.data[k], nest.itemsizes[k] = <char*>cnp.PyArray_DATA(array), cnp.PyArray_ITEMSIZE(array)
    for axis in range(nest.rank):
        own = axis - nest.rank + cnp.PyArray_NDIM(array)
        nest.strides[axis][k] = 0
        if own >= 0 and cnp.PyArray_DIM(array, own) > 1:
            nest.strides[axis][k] = cnp.PyArray_STRIDE(array, own)
    nest.windows += 1
    return k


cdef inline void add_total(Nest* nest, ndarray result, int axes, char* start) noexcept:
    """Make the target a dense array that is folded into along some axes."""
    cdef npy_intp stride = cnp.PyArray_ITEMSIZE(result)
    cdef int axis
    nest.data[0], nest.itemsizes[0], nest.windows = <char*>cnp.PyArray_DATA(result), stride, 1
    nest.start, nest.totals = start, cnp.PyArray_SIZE(result)
    for axis in reversed(range(nest.rank)):
        nest.strides[axis][0] = 0 if axes >> axis & 1 else stride
        stride *= 1 if axes >> axis & 1 else nest.shape[axis]


cdef inline int overlap(Nest* nest, int first) noexcept:
    """How the windows from `first` on lie to the target: APART, at worst the SAME, or TANGLED."""
    cdef char* ends[2]
    cdef char* target[2]
    cdef int axis, k, found = APART
    bounds(nest, 0, target)
    for k in range(first, nest.windows):
        bounds(nest, k, ends)
        if ends[0] < target[1] and target[0] < ends[1]:
            if nest.data[k] != nest.data[0] or nest.itemsizes[k] != nest.itemsizes[0]:
                return TANGLED
            for axis in range(nest.rank):
                if nest.strides[axis][k] != nest.strides[axis][0]:
                    return TANGLED
            found = SAME
    return found


cdef inline void bounds(Nest* nest, int k, char** ends) noexcept:
    cdef int axis
    ends[0], ends[1] = nest.data[k], nest.data[k] + nest.itemsizes[k]
    for axis in range(nest.rank):
        ends[nest.strides[axis][k] > 0] += nest.strides[axis][k] * (nest.shape[axis] - 1)
