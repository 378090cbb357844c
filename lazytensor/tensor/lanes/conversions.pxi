# Python's numbers, from hot scalars.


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
