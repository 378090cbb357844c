# Computes a value straight into the array that it is written to.


cdef bint assign(owner, Span target, value, Py_ssize_t place) except -1:
    """Write a number, an array or a term over some of an array, or say that NumPy has to."""
    cdef Statement statement
    cdef Number number
    cdef Span source
    cdef size_t settled = settlements
    if is_pending(value):
        if fits(target, <Term>value) and written(owner, target, <Term>value):
            return True
    if type(value) is Term:
        value = computed(value)
    source = span_of(value)
    if source.rank >= 0:
        if is_same(source, target):
            return True
        if not (target.rank and source.code == target.code and broadcasts(source, target)):
            return False
    elif not is_stored_alike(value, target.code, &number):
        return False
    settle_but(None)
    if settlements != settled or not is_nested(target):
        return False
    if not target.rank:
        memcpy(target.data, number.bits, target.itemsize)
    elif size_of(target):
        begin(&statement, target)
        if source.rank < 0:
            add_number(&statement.nest, number.bits, target.itemsize)
        elif add_window(&statement.nest, source) and overlap(&statement.nest, 1) != APART:
            return False
        run(&statement)
    return True


cdef bint assign_where(Span target, mask, value) except -1:
    """Write a number or a vector where a mask is true, or say that NumPy has to."""
    cdef Number number
    cdef size_t settled = settlements
    if type(value) is Term:
        value = computed(value)
    if type(mask) is Term:
        mask = computed(mask)
    cdef Span values = span_of(value)
    if values.rank < 0:
        if not is_stored_alike(value, target.code, &number):
            return False
        values = Span(<char*>&number, 0, target.code, target.itemsize, NULL, NULL)
    settle_but(None)
    return settlements == settled and placed(target, span_of(mask), values)


cdef inline bint is_stored_alike(value, int target, Number* number) noexcept:
    """Convert a number, if it is of an array's own dtype or plainly fits it."""
    cdef int code = code_of(value)
    if code == target:
        memcpy(number, bits_of(value), 16 if code == cnp.NPY_CDOUBLE else 8)
    elif code == WEAK_FLOAT and target == cnp.NPY_DOUBLE:
        number.real = PyFloat_AS_DOUBLE(value)
    elif code != WEAK_INT or not whole_of(value, code, &number.whole):
        return False
    elif target == cnp.NPY_DOUBLE:
        number.real = <double>number.whole
    else:
        return target == cnp.NPY_INT64
    return True


cdef bint written(owner, Span target, Term term) except -1:
    cdef Statement statement
    cdef size_t settled = settlements
    # An inexact loop has other last bits where it can't store whole vectors, as NumPy's would here.
    if not (term.loop is None or term.loop.compiles or has_dense_rows(target)):
        return False
    gather(term, None)
    settle_but(term)
    if term.array is not None or settlements != settled:
        return False
    begin(&statement, target)
    add(&statement, term)
    cdef int found = overlap(&statement.nest, 1)
    if found == TANGLED:
        return False
    statement.nest.in_place = found == SAME
    # Whoever still holds the term can have a copy of what is written.
    cdef View copy = view_of(owner, target)
    cdef PyObject* before[3]
    due = run(&statement)
    before = term.operands
    Py_INCREF(copy)
    term.operands[0], term.operands[1], term.operands[2] = <PyObject*>copy, NULL, NULL
    term.loop, term.arity, term.weight = None, 1, 1
    for j in range(3):
        Py_XDECREF(before[j])
    follow_up(due)
    return True


cdef bint update(Operation operation, target, value, Py_ssize_t place) except -1:
    """Do `target += value` or its like, or say that NumPy has to."""
    cdef Statement statement
    cdef size_t settled = settlements
    # The value's tensor is still held, though it is likely to be dropped next.
    cdef Term lent = <Term>value if is_pending(value) and (<Term>value).is_cheap else None
    cdef Span span = span_of(target)
    if span.rank < 0 or not cnp.PyArray_ISWRITEABLE(owner_of(target)):
        return False
    cdef Term term = made(operation, target, value, None, place, size_of(span) + 1)
    if term is None or not fits(span, term) or term.operands[0] != <PyObject*>target:
        return False
    if term.operands[1] != <PyObject*>lent:
        lent = None
    while True:
        gather(term, lent)
        unlink(term)
        settle_but(lent)
        if term.array is not None or settlements != settled:
            return False
        begin(&statement, span)
        add(&statement, term)
        # Window 1 is the target, as the first operand.
        if overlap(&statement.nest, 2) == APART:
            break
        if not is_pending(<object>term.operands[1]):
            return False
        computed(<object>term.operands[1])
    statement.nest.in_place = True
    due = run(&statement)
    if lent is not None:
        lent.is_cheap = False
    follow_up(due)
    return True


cdef inline bint fits(Span target, Term term) noexcept:
    cdef int axis
    if target.rank != term.rank or target.code != term.code:
        return False
    for axis in range(term.rank):
        if target.extents[axis] != term.extents[axis]:
            return False
    return is_nested(target)
