# Lays a term out as a nest's steps, and runs those.


cdef struct Statement:
    Nest nest
    PyObject* terms[MOST_STEPS + 1]  # Each step's.
    uint64_t busy  # The slots of the tiles that later steps will read.


cdef int gather(Term term, Term lent) except -1:
    """Take off the tape the operands that only this term holds, and compute the others."""
    cdef PyObject* operand
    for j in range(term.arity):
        operand = term.operands[j]
        if operand and is_pending(<object>operand):
            held = <object>operand
            if held is lent or Py_REFCNT(held) == 2:
                gather(<Term>held, None)
                if held is not lent:
                    unlink(<Term>held)
            else:
                computed(held)
    return 0


cdef inline void begin(Statement* statement, Span target) noexcept:
    blank(&statement.nest, target.rank, target.extents)
    add_window(&statement.nest, target)
    statement.busy = 0


cdef int add(Statement* statement, value) noexcept:
    """Add the steps that give a term or an array, and return how a later step names it."""
    cdef Nest* nest = &statement.nest
    if not is_pending(value):
        return ~add_window(nest, span_of((<Term>value).array if type(value) is Term else value))
    cdef Term term = <Term>value
    cdef int operands[3]
    cdef int j
    for j in range(term.arity):
        if term.operands[j]:
            operands[j] = add(statement, <object>term.operands[j])
        else:
            operands[j] = (
                ~add_number(nest, term.numbers[j].bits, (<cnp.dtype>term.loop.inputs[j]).itemsize)
            )
    return operands[0] if term.loop is None else add_step(statement, term, operands)


cdef int add_step(Statement* statement, Term term, int* operands) noexcept:
    cdef Nest* nest = &statement.nest
    cdef Step* step = &nest.step[nest.steps]
    step.function, step.extra, step.serial = term.loop.function, term.loop.extra, term.loop.serial
    step.arity, step.itemsize, step.faults, step.slot = term.arity, term.loop.output.itemsize, 0, 0
    step.can_fault = term.loop.can_fault
    step.watched = term.watched if step.can_fault else 0
    nest.compiles &= term.loop.compiles
    while statement.busy >> step.slot & 1:
        step.slot += 1
    statement.busy |= <uint64_t>1 << step.slot
    for j in range(term.arity):
        step.operands[j] = operands[j]
        if operands[j] >= 0:
            statement.busy &= ~(<uint64_t>1 << nest.step[operands[j]].slot)
    statement.terms[nest.steps] = <PyObject*>term
    nest.steps += 1
    return nest.steps - 1


cdef list run(Statement* statement):
    """Run a statement, with no Python code. Give what `follow_up` has to do, if anything."""
    # Before Python 3.12, making a list or a tuple may start the collector, and so a finalizer.
    cdef bint collects = PyGC_Disable()
    try:
        return with_warnings(statement, forms.run(&statement.nest))
    finally:
        if collects:
            PyGC_Enable()


cdef inline list with_warnings(Statement* statement, list due):
    cdef Step* step
    for number in range(statement.nest.steps):
        step = &statement.nest.step[number]
        if step.faults & step.watched:
            term = <Term>statement.terms[number]
            due = due or []
            folding = statement.nest.start != NULL and number == statement.nest.steps - 1
            flags = (step.faults | faults.QUIET) & step.watched
            due.append((warn_under, term.filters, term.loop.operation, flags, term.place, folding))
            term.watched = 0
    return due


def warn_under(list filters, *fault):
    """Warn as the filters of the op's own time would have."""
    if filters == warnings.filters:
        return faults.warn(*fault)
    with warnings.catch_warnings():
        warnings.filters[:] = filters
        faults.warn(*fault)


cdef inline int follow_up(list due) except -1:
    if due is not None:
        for call in due:
            call[0](*call[1:])
    return 0


cpdef computed(value):
    """The array of a term or a view. Anything else is returned as it is."""
    if type(value) is View:
        return array_of(<View>value)
    if type(value) is not Term:
        return value
    cdef Term term = <Term>value
    cdef Statement statement
    if term.array is None:
        gather(term, None)
    if term.array is None:
        array = cnp.PyArray_SimpleNew(term.rank, term.extents, term.code)
        begin(&statement, span_of(array))
        add(&statement, term)
        due = run(&statement)
        term.array = array
        unlink(term)
        drop_operands(term)
        follow_up(due)
    return term.array
