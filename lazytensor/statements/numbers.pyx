"""Reads and combines NumPy's scalars and Python's numbers, where it is plain what NumPy gives."""

from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport Py_TYPE
from cpython.ref cimport Py_REFCNT
from libc.math cimport isnormal
from libc.string cimport memcpy

import numpy as np

cdef extern from "Python.h":
    object allocate "PyType_GenericAlloc" (PyTypeObject* kind, Py_ssize_t items)

cdef enum:
    KINDS = 18

# Integers are combined only while no sum or product of two can overflow here.
cdef int64_t MOST = 2**31 - 1, MOST_EXACT = 2**53
cdef PyTypeObject* types[CODES]
cdef int by_use[KINDS]
cdef int sizes[CODES]
cdef int64_t lowest[CODES]
cdef int64_t highest[CODES]
cdef object TRUE = np.True_, FALSE = np.False_


cdef void learn():
    for k, kind in enumerate(["d", float, int, *"l?ifBDbhHILqQF", complex]):
        weak = {int: WEAK_INT, float: WEAK_FLOAT, complex: WEAK_COMPLEX}.get(kind)
        dtype = np.dtype(kind)
        by_use[k] = code = weak or dtype.num
        kind = kind if weak else dtype.type
        types[code], sizes[code] = <PyTypeObject*>kind, dtype.itemsize
        if dtype.kind in "iu":
            lowest[code], highest[code] = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)


learn()


cdef int code_of(value) noexcept:
    """The code of a number's type, or -1 unless loops take it."""
    cdef int k
    for k in range(KINDS):
        if Py_TYPE(value) == types[by_use[k]]:
            return by_use[k]
    return -1


cdef bint whole_at(char* bits, int code, int64_t* whole) noexcept:
    """Read an element, and say whether it is an integer that fits."""
    cdef int size = sizes[code]
    if not highest[code]:
        return False
    if size == 8:
        whole[0] = (<int64_t*>bits)[0]
        return whole[0] >= lowest[code]
    if size == 4:
        whole[0] = (<int*>bits)[0]
    else:
        whole[0] = (<short*>bits)[0] if size == 2 else (<signed char*>bits)[0]
    if not lowest[code]:
        whole[0] &= highest[code]
    return True


cdef bint whole_of(value, int code, int64_t* whole) noexcept:
    """The same for a number."""
    cdef int overflow = 0
    if code != WEAK_INT:
        return whole_at(bits_of(value), code, whole)
    whole[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow


cdef inline bint real_of(value, int code, double* real) noexcept:
    cdef int64_t whole = 0
    if code == cnp.NPY_DOUBLE or code == WEAK_FLOAT:
        real[0] = PyFloat_AS_DOUBLE(value)
        return True
    if not whole_of(value, code, &whole) or not -MOST_EXACT < whole < MOST_EXACT:
        return False
    real[0] = whole
    return True


cdef int combine(int symbol, left, int left_code, right, int right_code, Number* result) noexcept:
    """Apply an operator, and give the result's code. It is -1 if NumPy might differ, or warn."""
    cdef int64_t i = 0, j = 0
    cdef double x = 0, y = 0
    if symbol == DIVIDE or not (highest[left_code] and highest[right_code]):
        if real_of(left, left_code, &x) and real_of(right, right_code, &y):
            if symbol < ADD:
                return compare(symbol, x < y, x == y, x > y, result)
            return on_reals(symbol, x, y, result)
    elif whole_of(left, left_code, &i) and whole_of(right, right_code, &j):
        if symbol < ADD:
            return compare(symbol, i < j, i == j, i > j, result)
        if left_code == right_code or right_code == WEAK_INT:
            return on_wholes(symbol, i, j, left_code, result)
        if left_code == WEAK_INT:
            return on_wholes(symbol, i, j, right_code, result)
    return -1


cdef inline int compare(int symbol, bint less, bint equal, bint greater, Number* result) noexcept:
    if symbol == Py_NE:
        result.bits[0] = not equal
    else:
        result.bits[0] = (
            (less and symbol in (Py_LT, Py_LE))
            or (equal and symbol in (Py_LE, Py_EQ, Py_GE))
            or (greater and symbol in (Py_GT, Py_GE))
        )
    return cnp.NPY_BOOL


cdef inline int on_reals(int symbol, double x, double y, Number* result) noexcept:
    if symbol > DIVIDE:
        return -1
    if symbol < MULTIPLY:
        result.real = x + y if symbol == ADD else x - y
    else:
        result.real = x * y if symbol == MULTIPLY else x / y
    cdef bint is_true_zero = result.real == 0 and (symbol < MULTIPLY or x == 0 or y == 0)
    return cnp.NPY_DOUBLE if is_true_zero or isnormal(result.real) else -1


cdef inline int on_wholes(int symbol, int64_t i, int64_t j, int code, Number* result) noexcept:
    cdef int64_t k
    if not max(lowest[code], -MOST) <= min(i, j) <= max(i, j) <= min(highest[code], MOST):
        return -1
    if symbol <= MULTIPLY:
        k = i + j if symbol == ADD else i - j if symbol == SUBTRACT else i * j
    elif AND <= symbol <= XOR:
        k = i & j if symbol == AND else i | j if symbol == OR else i ^ j
    elif i >= 0 and j > 0 and symbol <= REMAINDER:
        k = i // j if symbol == FLOOR_DIVIDE else i % j
    elif i >= 0 and 0 <= j < 32 and LEFT_SHIFT <= symbol <= RIGHT_SHIFT:
        k = i << j if symbol == LEFT_SHIFT else i >> j
    else:
        return -1
    if sizes[code] == 8:
        result.whole = k
    elif sizes[code] == 4:
        (<int*>result)[0] = <int>k
    elif sizes[code] == 2:
        (<short*>result)[0] = <short>k
    else:
        result.bits[0] = <char>k
    return code if lowest[code] <= k <= highest[code] else -1


cdef boxed(int code, char* bits, spare):
    """NumPy's scalar of an element. It is made in `spare`, if only the caller has that."""
    if code == cnp.NPY_BOOL:
        return TRUE if bits[0] else FALSE
    cdef bint is_free = Py_TYPE(spare) == types[code] and Py_REFCNT(spare) == 1
    scalar = spare if is_free else allocate(types[code], 0)
    if sizes[code] == 8:
        memcpy(bits_of(scalar), bits, 8)
    else:
        memcpy(bits_of(scalar), bits, sizes[code])
    return scalar
