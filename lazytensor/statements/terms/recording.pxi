# Makes terms.


cdef int watch(Term term) except -1:
    """Note the faults that count under `errstate` and the filters, or -1 if one may raise."""
    global known_modes, known_filter, known_filters, known_need, known_watched, copied_filters
    modes = get_value(modes_variable)
    cdef list filters = warnings_names["filters"]
    # A filter is added at the front, and `catch_warnings` puts back an older list.
    first = filters[0] if filters else None
    is_known = modes is known_modes and first is known_filter and filters is known_filters
    if not is_known or is_needed[0] != known_need:
        known_need = is_needed[0]
        known_watched, copied_filters = faults.watched(), filters[:]
        known_modes, known_filter, known_filters = modes, first, filters
    term.watched, term.filters = known_watched, copied_filters
    return 0


cdef record(Operation operation, first, second, third, Py_ssize_t place, npy_intp most):
    """An op's result, of fewer than `most` elements, as a term or an array. Otherwise `None`."""
    if slot_of(place)[0]:
        settle()
    cdef Term term = made(operation, first, second, third, place, most)
    if term is None or term.size < LEAST_DEFERRED:
        return computed(term)
    slot_of(place)[0] = <PyObject*>term
    return term


cdef Term made(Operation operation, first, second, third, Py_ssize_t place, npy_intp most):
    global last_thread, crowded
    cdef PyObject* given[3]
    cdef int codes[3]
    cdef int j
    cdef Term term = Term.__new__(Term)
    given[0], given[1], given[2] = <PyObject*>first, <PyObject*>second, <PyObject*>third
    term.arity, term.place = operation.arity, place
    watch(term)
    codes[1] = codes[2] = 0
    for j in range(term.arity):
        codes[j] = spread_over(term, <object>given[j])
        if codes[j] < 0:
            return None
    term.size = 1
    for j in range(term.rank):
        term.size = min(term.size * min(term.extents[j], most), most)
    if PyThread_get_thread_ident() != last_thread:
        last_thread, crowded = PyThread_get_thread_ident(), CROWDED_OPS
    if crowded and term.size >= LEAST_SHARED:
        crowded -= 1
        return None
    if term.watched < 0 or not term.rank or not 0 < term.size < most:
        return None
    term.loop = operation.loop_for(codes[0], codes[1], codes[2])
    # One element has no strides here, and an inexact loop chooses its code by them.
    if term.loop is None or (term.size == 1 and not term.loop.compiles):
        return None
    term.code, term.weight, term.is_cheap = term.loop.output.type_num, 1, term.loop.compiles
    for j in range(term.arity):
        operand = <object>given[j]
        wanted = <cnp.dtype>term.loop.inputs[j]
        if type(operand) is View or type(operand) is Term or type(operand) is ndarray:
            if codes[j] != wanted.type_num:
                operand = converted(operand, codes[j], wanted, term)
                if operand is None:
                    return None
            adopt(term, j, operand)
        elif not pack(operand, codes[j], wanted, &term.numbers[j]):
            return None
    link(term)
    return term


cdef int spread_over(Term term, value) except -2:
    """Broadcast a term's shape with an operand's. Give the operand's code, or -1 if that fails."""
    cdef Span span
    if type(value) is Term:
        span.rank, span.extents, span.code = (
            (<Term>value).rank, (<Term>value).extents, (<Term>value).code
        )
    else:
        span = span_of(value)
        if span.rank < 0:
            return code_of(value)
        # Other operands would give NumPy's result another order in memory.
        if span.rank > 1 and not is_row_major(span):
            return -1
    cdef int axis, rank = span.rank
    cdef npy_intp* extents = span.extents
    if rank > term.rank:
        for axis in range(1, rank + 1):
            term.extents[rank - axis] = term.extents[term.rank - axis] if axis <= term.rank else 1
        term.rank = rank
    cdef npy_intp* own = term.extents + term.rank - rank
    for axis in range(rank):
        if own[axis] == 1:
            own[axis] = extents[axis]
        elif extents[axis] != 1 and extents[axis] != own[axis]:
            return -1
    return span.code


cdef Term converted(value, int code, cnp.dtype wanted, Term reader):
    cdef Term term = Term.__new__(Term)
    term.loop, term.code, term.arity, term.weight = cast(code, wanted), wanted.type_num, 1, 1
    if term.loop is None:
        return None
    term.place, term.watched, term.filters = reader.place, reader.watched, reader.filters
    term.is_cheap = True
    spread_over(term, value)
    term.size = cnp.PyArray_MultiplyList(term.extents, term.rank)
    adopt(term, 0, value)
    link(term)
    return term


cdef inline int adopt(Term term, int j, operand) except -1:
    if is_pending(operand):
        # A smaller operand would be computed again for each element that it is broadcast to.
        if (<Term>operand).size == term.size and term.weight + (<Term>operand).weight < MOST_STEPS:
            term.weight += (<Term>operand).weight
            term.is_cheap &= (<Term>operand).is_cheap
        else:
            computed(operand)
    Py_INCREF(operand)
    term.operands[j] = <PyObject*>operand
    return 0
