# Python's operators.


cdef applied(int symbol, left, right, Py_ssize_t place):
    """The tensor that an operator gives, or `None`."""
    cdef Number number
    cdef int code, left_code, right_code
    first, second, how = operand(left), operand(right), ON_SCALARS[symbol]
    if is_array(first) or is_array(second):
        if symbol != numbers.POWER:
            found = tape.record(<Operation>OPERATORS[symbol], first, second, None, place, LARGE)
        else:
            found = power(first, second, place)
        # Nothing would tell us of a write into NumPy's own array.
        if type(left) is ndarray or type(right) is ndarray:
            found = tape.computed(found)
        return noted(on(found, place), how, left, right, place)
    left_code, right_code = code_of(first), code_of(second)
    if left_code < 0 or right_code < 0:
        return None
    code = numbers.combine(symbol, first, left_code, second, right_code, &number)
    if code >= 0:
        found = on_element(code, number.bits, place)
        return found if is_unrecorded(place) else recorder.applied(found, how, left, right, place)
    return noted(on_scalar(how(first, second), place), how, left, right, place)


cdef inline on_scalar(value, Py_ssize_t place):
    return on(value, place) if 0 <= code_of(value) < WEAK_INT else None


cdef power(base, exponent, Py_ssize_t place):
    """For some exponents, NumPy's `**` calls another ufunc than `power`."""
    if type(exponent) is int and exponent == 2:
        return tape.record(SQUARE, base, None, None, place, LARGE)
    if is_array(exponent) or (code_of(exponent) >= 0 and exponent not in (-1, 0.5, 2)):
        return tape.record(<Operation>OPERATORS[numbers.POWER], base, exponent, None, place, LARGE)
    return None


cdef binary(left, right, int symbol):
    cdef Py_ssize_t place = hot_place(False)
    found = applied(symbol, left, right, place) if place else None
    if found is not None:
        return found
    return forward[symbol](left, right) if is_tensor(left) else reflected[symbol](right, left)


cdef in_place(target, value, int symbol):
    cdef Py_ssize_t place = hot_place(False)
    if place and type(target) is Tensor and (<Core>target)._size < LARGE:
        if not journal.is_paused and is_array(stored(target, WRITE)):
            recorder.touch(<Core>target)
        written = stored(target, WRITE)
        if not is_array(written):
            # A scalar is rebound.
            found = None if written is None else applied(symbol, target, value, place)
            if found is not None:
                return found
        elif tape.update(<Operation>OPERATORS[symbol], written, operand(value), place):
            recorder.updated(<Core>target, ON_SCALARS[symbol], value, place)
            return target
    return in_places[symbol](target, value)


cdef unary(tensor, nothing, int symbol):
    cdef Py_ssize_t place = hot_place(False)
    value = operand(tensor) if place else None
    if is_array(value):
        found = tape.record(<Operation>OPERATORS[symbol], value, None, None, place, LARGE)
        if found is not None:
            return noted(on(found, place), ON_SCALARS[symbol], tensor, MISSING, place)
    elif code_of(value) >= 0:
        how = ON_SCALARS[symbol]
        return noted(on(how(value), place), how, tensor, MISSING, place)
    return forward[symbol](tensor)


cdef multiplied(left, right, Py_ssize_t place, bint as_dot):
    cdef Number number
    if type(left) is not Tensor or type(right) is not Tensor:
        return None
    first, second = stored(left, READ), stored(right, READ)
    cdef Span a = span_of(first), b = span_of(second)
    # But for longer vectors that run forwards, `dot` goes another way than `matmul`.
    if as_dot and not (is_forward(a) and is_forward(b)):
        return None
    found = product(a, b, &number)
    if found is True:
        return on_element(a.code, number.bits, place)
    return on(found, place)


cdef inline bint is_forward(Span span) noexcept:
    return span.rank == 1 and span.extents[0] > 1 and span.strides[0] > 0


cdef matrix_product(left, right):
    cdef Py_ssize_t place = hot_place(False)
    found = multiplied(left, right, place, False) if place else None
    if found is not None:
        return noted(found, MATMUL, left, right, place)
    return left.__matmul__(right) if is_tensor(left) else right.__rmatmul__(left)
