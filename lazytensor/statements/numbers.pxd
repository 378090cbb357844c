cimport numpy as cnp
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, Py_NE, PyObject, PyTypeObject
from libc.stdint cimport int64_t

cdef enum:
    # The code of a dtype is NumPy's number for it, and Python's numbers follow.
    WEAK_INT = 17
    WEAK_FLOAT = 18
    WEAK_COMPLEX = 19
    CODES = 20

cdef enum Symbol:
    # Python's comparisons come first, under its numbers for them.
    ADD = 6
    SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, REMAINDER, AND, OR, XOR, LEFT_SHIFT, RIGHT_SHIFT
    POWER, NEGATIVE, POSITIVE, ABSOLUTE, INVERT, SYMBOLS

cdef union Number:
    double real
    int64_t whole
    char bits[16]

cdef extern from *:
    """
    #define lt_bits(scalar) ((char*)(scalar) + sizeof(PyObject))
    """
    char* bits_of "lt_bits" (object scalar)


cdef int code_of(value) noexcept
cdef bint whole_at(char* bits, int code, int64_t* whole) noexcept
cdef bint whole_of(value, int code, int64_t* whole) noexcept
cdef int combine(int symbol, left, int left_code, right, int right_code, Number* result) noexcept
cdef boxed(int code, char* bits, spare)
