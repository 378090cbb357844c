# Lays strided elements out as the windows of a nest.

from numpy cimport npy_intp

from .nest cimport Nest
from .views cimport Span, size_of

cdef enum:
    APART, SAME, TANGLED


cdef inline bint is_row_major(Span span) noexcept:
    """Whether no axis has a longer stride than an earlier one, broadcast axes aside."""
    cdef npy_intp inner = 0, stride
    cdef int axis
    for axis in reversed(range(span.rank)):
        stride = abs(span.strides[axis])
        if stride and span.extents[axis] > 1:
            if stride < inner:
                return False
            inner = stride
    return True


cdef inline bint is_nested(Span span) noexcept:
    """Whether each stride passes all that the later axes span, so that no element repeats."""
    cdef npy_intp reach = span.itemsize, stride
    cdef int axis
    for axis in reversed(range(span.rank)):
        stride = abs(span.strides[axis])
        if span.extents[axis] > 1 and stride < reach:
            return False
        reach += stride * (span.extents[axis] - 1)
    return True


cdef inline bint has_dense_rows(Span span) noexcept:
    cdef int axis
    for axis in reversed(range(span.rank)):
        if span.extents[axis] > 1:
            return span.strides[axis] == span.itemsize
    return True


cdef inline bint broadcasts(Span source, Span target) noexcept:
    cdef int axis, extra = target.rank - source.rank
    for axis in range(source.rank if extra >= 0 else 0):
        if source.extents[axis] != 1 and source.extents[axis] != target.extents[axis + extra]:
            return False
    return extra >= 0


cdef inline bint is_same(Span first, Span second) noexcept:
    cdef int axis
    if first.data != second.data or first.rank != second.rank or first.code != second.code:
        return False
    for axis in range(first.rank):
        if first.extents[axis] != second.extents[axis]:
            return False
        if first.strides[axis] != second.strides[axis]:
            return False
    return True


cdef inline void blank(Nest* nest, int rank, npy_intp* extents) noexcept:
    cdef int axis
    nest.rank, nest.windows, nest.steps = rank, 0, 0
    nest.start, nest.in_place, nest.compiles = NULL, False, True
    for axis in range(rank):
        nest.shape[axis] = extents[axis]


cdef inline int add_window(Nest* nest, Span span) noexcept:
    """Add an array, broadcast to the nest's shape, and return its number."""
    cdef int axis, own, k = nest.windows
    nest.data[k], nest.itemsizes[k] = span.data, span.itemsize
    for axis in range(nest.rank):
        own = axis - nest.rank + span.rank
        nest.strides[axis][k] = 0
        if own >= 0 and span.extents[own] > 1:
            nest.strides[axis][k] = span.strides[own]
    nest.windows += 1
    return k


cdef inline int add_number(Nest* nest, char* bits, int itemsize) noexcept:
    return add_window(nest, Span(bits, 0, 0, itemsize, NULL, NULL))


cdef inline void add_total(Nest* nest, Span result, int axes, char* start) noexcept:
    """Make the target a dense array that is folded into along some axes."""
    cdef npy_intp stride = result.itemsize
    cdef int axis
    nest.data[0], nest.itemsizes[0], nest.windows = result.data, stride, 1
    nest.start, nest.totals = start, size_of(result)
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
        if ends[0] < target[1] and target[0] < ends[1] and not interleaves(nest, k):
            if nest.data[k] != nest.data[0] or nest.itemsizes[k] != nest.itemsizes[0]:
                return TANGLED
            for axis in range(nest.rank):
                if nest.strides[axis][k] != nest.strides[axis][0]:
                    return TANGLED
            found = SAME
    return found


cdef inline bint interleaves(Nest* nest, int k) noexcept:
    """Whether a window lies between the target's elements, as one column does between another's."""
    cdef npy_intp step = 0, other
    cdef int j
    for j in range(2 * nest.rank):
        other = abs(nest.strides[j // 2][k * (j % 2)])
        while other:
            step, other = other, step % other
    cdef npy_intp gap = ((nest.data[k] - nest.data[0]) % step + step) % step if step else 0
    return nest.itemsizes[0] <= gap <= step - nest.itemsizes[k]


cdef inline void bounds(Nest* nest, int k, char** ends) noexcept:
    cdef int axis
    ends[0], ends[1] = nest.data[k], nest.data[k] + nest.itemsizes[k]
    for axis in range(nest.rank):
        ends[nest.strides[axis][k] > 0] += nest.strides[axis][k] * (nest.shape[axis] - 1)
