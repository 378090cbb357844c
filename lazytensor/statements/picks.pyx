"""Reads and writes through a mask or a vector of indices, with few branches to mispredict."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from numpy cimport ndarray, npy_intp

from .nest cimport MOST_RANK
from .numbers cimport whole_at
from .views cimport size_of

cnp.import_array()

cdef extern from "own_loops.h":
    uint64_t bits_of "lt_bits_of" (char* mask, npy_intp count)
    int lowest "lt_lowest" (uint64_t bits)


cdef inline bint is_dense(Span span, int first) noexcept:
    """Whether the axes from `first` on are row-major, with no gaps."""
    cdef npy_intp stride = span.itemsize
    cdef int axis
    for axis in reversed(range(first, span.rank)):
        if span.extents[axis] != 1 and span.strides[axis] != stride:
            return False
        stride *= span.extents[axis]
    return True


cdef inline bint is_masked_by(Span span, Span mask) noexcept:
    """Whether a dense mask has the shape of some dense elements."""
    cdef int axis
    if mask.code != cnp.NPY_BOOL or not 0 < mask.rank == span.rank:
        return False
    for axis in range(mask.rank):
        if mask.extents[axis] != span.extents[axis]:
            return False
    return is_dense(mask, 0) and is_dense(span, 0)


cdef npy_intp count_of(Span mask) noexcept:
    cdef npy_intp start, k, size = size_of(mask), count = 0
    cdef unsigned char some
    for start in range(0, size, 224):
        some = 0
        for k in range(start, min(start + 224, size)):
            some += mask.data[k] != 0
        count += some
    return count


cdef inline void move(
    char* spread, char* packed, Span mask, size_t size, bint packs, bint moves
) noexcept:
    """Copy between the elements where a mask is true and packed ones, or one that stays."""
    cdef npy_intp start, total = size_of(mask)
    cdef uint64_t bits
    cdef char* chosen
    for start in range(0, total, 64):
        bits = bits_of(mask.data + start, min(total - start, 64))
        if moves and not ~bits:
            chosen = spread + start * size
            memcpy(packed if packs else chosen, chosen if packs else packed, 64 * size)
            packed, bits = packed + 64 * size, 0
        while bits:
            chosen, bits = spread + (start + lowest(bits)) * size, bits & (bits - 1)
            memcpy(packed if packs else chosen, chosen if packs else packed, size)
            packed += size * moves


cdef inline void move_any(Span spread, char* packed, Span mask, bint packs, bint moves) noexcept:
    # The C compiler makes a loop for each constant size.
    if spread.itemsize == 8:
        move(spread.data, packed, mask, 8, packs, moves)
    elif spread.itemsize == 4:
        move(spread.data, packed, mask, 4, packs, moves)
    elif spread.itemsize == 16:
        move(spread.data, packed, mask, 16, packs, moves)
    else:
        move(spread.data, packed, mask, spread.itemsize, packs, moves)


cdef picked(Span source, Span key, Py_ssize_t most):
    """`source[key]` if it has fewer than `most` elements, or `None` if NumPy has to do it."""
    cdef npy_intp count
    if key.code != cnp.NPY_BOOL:
        return taken(source, key, most) if key.rank == 1 and source.rank > 0 else None
    if not is_masked_by(source, key) or size_of(key) >= most:
        return None
    count = count_of(key)
    result = cnp.PyArray_SimpleNew(1, &count, source.code)
    move_any(source, cnp.PyArray_BYTES(<ndarray>result), key, True, True)
    return result


cdef taken(Span source, Span indices, Py_ssize_t most):
    """Some of the rows, if those are dense and every index is in range."""
    cdef npy_intp extents[MOST_RANK]
    cdef npy_intp k, row = 1, rows = source.extents[0]
    cdef int64_t at
    extents[0] = indices.extents[0]
    for k in range(1, source.rank):
        extents[k], row = source.extents[k], row * source.extents[k]
    if not is_dense(source, 1) or not 0 < <double>extents[0] * row < most:
        return None
    result = cnp.PyArray_SimpleNew(source.rank, extents, source.code)
    cdef char* target = cnp.PyArray_BYTES(<ndarray>result)
    row *= source.itemsize
    for k in range(extents[0]):
        if indices.code == cnp.NPY_INT64:
            at = (<int64_t*>(indices.data + k * indices.strides[0]))[0]
        elif not whole_at(indices.data + k * indices.strides[0], indices.code, &at):
            return None
        at += rows * (at < 0)
        if not 0 <= at < rows:
            return None
        if row == 8:
            memcpy(target + k * 8, source.data + at * source.strides[0], 8)
        else:
            memcpy(target + k * row, source.data + at * source.strides[0], row)
    return result


cdef bint placed(Span target, Span mask, Span values) noexcept:
    """Do `target[mask] = values`, a vector or one element, or say that NumPy has to."""
    if not is_masked_by(target, mask) or values.code != target.code or not 0 <= values.rank <= 1:
        return False
    if not is_dense(values, 0) or is_touching(target, mask) or is_touching(target, values):
        return False
    if values.rank and values.extents[0] != count_of(mask):
        return False
    move_any(target, values.data, mask, False, values.rank)
    return True


cdef inline bint is_touching(Span first, Span second) noexcept:
    if first.data > second.data:
        first, second = second, first
    return second.data < first.data + size_of(first) * first.itemsize
