"""Puts off elementwise ops on arrays, so that a statement's ops run together.

A term is an op whose operands are arrays, numbers or other terms of its shape. It is computed, with
the operands that nothing else holds, when its values are needed or written somewhere. Every term
is computed before any array is overwritten, and before its own place comes round again.

The GIL guards the tape. Python code, which may switch threads, runs only while the tape is whole.
"""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_REFCNT, Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from numpy cimport ndarray

from . cimport forms
from .loops cimport cast, pack
from .nest cimport MOST_STEPS, Nest, Step
from .numbers cimport WEAK_FLOAT, WEAK_INT, bits_of, code_of, whole_of
from .views cimport View, array_of, owner_of, size_of, span_of, view_of
from .windows cimport APART, SAME, TANGLED, add_number, add_total, add_window, blank, broadcasts, is_nested, is_row_major, is_same, overlap

from numpy._core.umath import _extobj_contextvar

from . import faults

cnp.import_array()

cdef enum:
    # Fewer elements are computed at once, so that they warn at once too.
    LEAST_DEFERRED = 16
    # NumPy lets other threads run during an op on this many, which is better if there are some.
    LEAST_SHARED = 4096
    CROWDED_OPS = 4096
    PLACES = 1024

cdef PyObject* newest = NULL
cdef PyObject* pending_at[PLACES]
cdef object modes_variable = _extobj_contextvar, known_modes = None
cdef int known_watched = 0
cdef unsigned long last_thread = PyThread_get_thread_ident()
cdef int crowded = 0
cdef size_t settlements = 0


@cython.no_gc
@cython.freelist(64)
cdef class Term:
    def __dealloc__(self):
        unlink(self)
        drop_operands(self)

    @property
    def shape(self):
        return tuple([self.extents[axis] for axis in range(self.rank)])

    @property
    def dtype(self):
        return cnp.PyArray_DescrFromType(self.code)


# The tape: the terms that anything but one other term may ask for.


cdef inline void link(Term term) noexcept:
    global newest
    term.older, newest = newest, <PyObject*>term
    if term.older:
        (<Term>term.older).newer = newest
    pending_at[(term.place >> 1) & (PLACES - 1)] = newest


cdef inline void unlink(Term term) noexcept:
    global newest
    if term.older:
        (<Term>term.older).newer = term.newer
    if term.newer:
        (<Term>term.newer).older = term.older
    elif newest == <PyObject*>term:
        newest = term.older
    term.older = term.newer = NULL
    if pending_at[(term.place >> 1) & (PLACES - 1)] == <PyObject*>term:
        pending_at[(term.place >> 1) & (PLACES - 1)] = NULL


cdef inline void drop_operands(Term term) noexcept:
    cdef PyObject* operands[3]
    cdef int j
    for j in range(3):
        operands[j], term.operands[j] = term.operands[j], NULL
    for j in range(3):
        Py_XDECREF(operands[j])


cdef inline bint is_pending(value) noexcept:
    return type(value) is Term and (<Term>value).array is None


cpdef int settle() except -1:
    """Compute every term, and stop any write that is under way: some memory is changing hands."""
    global settlements
    settlements += 1
    while newest:
        computed(<object>newest)
    return 0


cdef int settle_but(Term kept) except -1:
    cdef PyObject* term = newest
    while term:
        if term == <PyObject*>kept:
            term = (<Term>term).older
        else:
            computed(<object>term)
            term = newest
    return 0


# Recording


cdef int watched_faults() except -2:
    """The faults that warn under the present `errstate`, or -1 if one does more than that."""
    global known_modes, known_watched
    modes = get_value(modes_variable)
    if modes is not known_modes:
        known_watched = faults.watched()
        known_modes = modes
    return known_watched


cdef record(Operation operation, first, second, third, Py_ssize_t place, npy_intp most):
    """An op's result, of fewer than `most` elements, as a term or an array. Otherwise `None`."""
    cdef PyObject* earlier = pending_at[(place >> 1) & (PLACES - 1)]
    if earlier and (<Term>earlier).place == place:
        settle()
    cdef Term term = made(operation, first, second, third, place, most)
    return term if term is None or term.size >= LEAST_DEFERRED else computed(term)


cdef Term made(Operation operation, first, second, third, Py_ssize_t place, npy_intp most):
    global last_thread, crowded
    cdef PyObject* given[3]
    cdef int codes[3]
    cdef int j
    cdef Term term = Term.__new__(Term)
    given[0], given[1], given[2] = <PyObject*>first, <PyObject*>second, <PyObject*>third
    term.arity, term.place, term.watched = operation.arity, place, watched_faults()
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
    if term.loop is None:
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
        span.rank, span.extents, span.code = (<Term>value).rank, (<Term>value).extents, (<Term>value).code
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
    term.place, term.watched, term.is_cheap = reader.place, reader.watched, True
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


# Running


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
            operands[j] = ~add_number(nest, term.numbers[j].bits, (<cnp.dtype>term.loop.inputs[j]).itemsize)
    return operands[0] if term.loop is None else add_step(statement, term, operands)


cdef int add_step(Statement* statement, Term term, int* operands) noexcept:
    cdef Nest* nest = &statement.nest
    cdef Step* step = &nest.step[nest.steps]
    step.function, step.extra, step.serial = term.loop.function, term.loop.extra, term.loop.serial
    step.arity, step.itemsize, step.faults, step.slot = term.arity, term.loop.output.itemsize, 0, 0
    step.watched, nest.compiles = term.watched, nest.compiles and term.loop.compiles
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
    cdef list due = forms.run(&statement.nest)
    cdef Step* step
    for number in range(statement.nest.steps):
        step = &statement.nest.step[number]
        if step.faults & step.watched:
            term = <Term>statement.terms[number]
            due = due or []
            due.append((faults.warn, term.loop.operation, step.faults & step.watched, term.place, statement.nest.start != NULL and number == statement.nest.steps - 1))
            term.watched = 0
    return due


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


cdef inline bint is_stored_alike(value, int target, Number* number) noexcept:
    """Convert a number, if it is of an array's own dtype or plainly fits it."""
    cdef int code = code_of(value)
    cdef int64_t whole
    if code == target:
        memcpy(number, bits_of(value), 16 if code == cnp.NPY_CDOUBLE else 8)
    elif code == WEAK_FLOAT and target == cnp.NPY_DOUBLE:
        number.real = PyFloat_AS_DOUBLE(value)
    elif code == WEAK_INT and target in (cnp.NPY_DOUBLE, cnp.NPY_INT64) and whole_of(value, code, &whole):
        number.whole = whole
        if target == cnp.NPY_DOUBLE:
            number.real = whole
    else:
        return False
    return True


cdef bint written(owner, Span target, Term term) except -1:
    cdef Statement statement
    cdef size_t settled = settlements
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


cdef reduced(Operation operation, value, axis, bint keepdims, Py_ssize_t place):
    """A term or an array folded along some axes, in NumPy's order, or else `None`."""
    cdef Statement statement
    cdef npy_intp kept[MOST_RANK]
    cdef int operands[2]
    cdef Term term = Term.__new__(Term)
    cdef int code = spread_over(term, value), k, rank = 0
    term.size = cnp.PyArray_MultiplyList(term.extents, term.rank)
    term.arity, term.place, term.watched = 2, place, watched_faults()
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
    if along_rows and operation.regroups and cnp.PyArray_ISNUMBER(start) and not cnp.PyArray_ISINTEGER(start):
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
