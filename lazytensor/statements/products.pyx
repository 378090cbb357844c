"""Multiplies small matrices and vectors by NumPy's own loop, without its dispatch."""

cimport numpy as cnp
from numpy cimport ndarray, npy_intp

from .loops cimport Loop, Operation
from .nest cimport faults

import numpy as np

cnp.import_array()

cdef enum:
    # A larger product gains nothing here, and NumPy lets other threads run beside it.
    MOST_TERMS = 1 << 14

cdef Operation MATMUL = Operation(np.matmul)


cdef product(Span left, Span right, Number* number):
    """`left @ right`: an array, or `True` with `number` set, or `None` if NumPy has to do it."""
    cdef int tall = left.rank - 1, wide = right.rank - 1
    if not (0 <= tall <= 1 and 0 <= wide <= 1) or left.code != right.code:
        return None
    cdef npy_intp rows = left.extents[0] if tall else 1, inner = left.extents[tall]
    cdef npy_intp columns = right.extents[1] if wide else 1
    cdef Loop loop = MATMUL.loop_for(left.code, left.code, 0)
    cdef double terms = <double>rows * inner * columns
    if loop is None or inner != right.extents[0] or not 0 < terms < MOST_TERMS:
        return None
    cdef npy_intp extents[4]
    cdef npy_intp strides[9]
    cdef char* data[3]
    data[0], data[1], data[2] = left.data, right.data, number.bits
    result = True
    if tall or wide:
        extents[0], extents[1] = rows if tall else columns, columns
        result = cnp.PyArray_SimpleNew(tall + wide, extents, left.code)
        data[2] = <char*>cnp.PyArray_DATA(<ndarray>result)
    extents[0], extents[1], extents[2], extents[3] = 1, rows, inner, columns
    strides[0] = strides[1] = strides[2] = 0
    strides[3], strides[4] = left.strides[0] * tall, left.strides[tall]
    strides[5], strides[6] = right.strides[0], right.strides[wide] * wide
    strides[7], strides[8] = columns * left.itemsize * tall, left.itemsize * wide
    # A flag that was set before only costs this one call its shortcut.
    loop.function(data, extents, strides, loop.extra)
    return None if faults() else result
