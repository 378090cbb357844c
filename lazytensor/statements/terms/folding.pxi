# Folds a value along some axes as it is computed.


cdef reduced(Operation operation, value, axis, bint keepdims, Py_ssize_t place):
    """A term or an array folded along some axes, in NumPy's order, or else `None`."""
    cdef Statement statement
    cdef npy_intp kept[MOST_RANK]
    cdef int operands[2]
    cdef Term term = Term.__new__(Term)
    cdef int code = spread_over(term, value), k, rank = 0
    term.size = cnp.PyArray_MultiplyList(term.extents, term.rank)
    term.arity, term.place = 2, place
    watch(term)
    cdef int axes = axis_bits(axis, term.rank)
    if code < 0 or not term.rank or not term.size or term.watched < 0 or axes <= 0:
        return None
    start = operation.start_for(code)
    if start is None:
        return None
    term.loop = operation.loop_for(cnp.PyArray_TYPE(start), cnp.PyArray_TYPE(start), 0)
    cdef bint along_rows = False
    for k in range(term.rank):
        along_rows = axes >> k & 1 if term.extents[k] > 1 else along_rows
    if along_rows and operation.regroups and not cnp.PyArray_ISINTEGER(start):
        # NumPy's last bits depend on where its rows end.
        if type(value) is Term or term.rank > 1:
            value = computed(value)
        if term.rank > 1 and not cnp.PyArray_IS_C_CONTIGUOUS(<ndarray>value):
            return None
    if code != term.loop.output.type_num:
        value = converted(value, code, term.loop.output, term)
        if value is None:
            return None
    if is_pending(value) and not (<Term>value).is_cheap:
        computed(value)
    if is_pending(value):
        gather(<Term>value, None)
        (<Term>value).is_cheap = False
    for k in range(term.rank):
        if keepdims or not axes >> k & 1:
            kept[rank] = 1 if axes >> k & 1 else term.extents[k]
            rank += 1
    cdef ndarray result = cnp.PyArray_SimpleNew(rank, kept, term.loop.output.type_num)
    blank(&statement.nest, term.rank, term.extents)
    add_total(&statement.nest, span_of(result), axes, <char*>cnp.PyArray_DATA(start))
    statement.busy = 0
    operands[0], operands[1] = ~0, add(&statement, value)
    add_step(&statement, term, operands)
    statement.nest.compiles &= not along_rows
    follow_up(run(&statement))
    return result if rank else cnp.PyArray_ToScalar(cnp.PyArray_DATA(result), result)


cdef int axis_bits(axis, int rank) except -1:
    """A bit for each axis that an argument names, or 0 unless it plainly names some."""
    if axis is None:
        return (1 << rank) - 1
    cdef int bits = 0, bit
    for each in axis if type(axis) is tuple else (axis,):
        if type(each) is not int or not -rank <= each < rank:
            return 0
        bit = 1 << (<int>each + rank) % rank
        if bits & bit:
            return 0
        bits |= bit
    return bits
