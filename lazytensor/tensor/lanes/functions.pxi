# Ufuncs, totals and `dot`.


cdef called(Operation operation, first, second, third, Py_ssize_t place):
    if (second is MISSING) != (operation.arity < 2) or (third is MISSING) != (operation.arity < 3):
        return None
    a, b, c = operand(first), operand(second), operand(third)
    if is_array(a) or is_array(b) or is_array(c):
        found = tape.record(operation, a, b, c, place, LARGE)
        if type(first) is ndarray or type(second) is ndarray or type(third) is ndarray:
            found = tape.computed(found)
        return on(found, place)
    if code_of(a) < 0 or operation.arity == 3 or (operation.arity == 2 and code_of(b) < 0):
        return None
    ufunc = operation.function
    return on_scalar(ufunc(a) if operation.arity == 1 else ufunc(a, b), place)


cdef outer(Operation operation, first, second, Py_ssize_t place):
    cdef Part column
    if type(first) is not Tensor or type(second) is not Tensor or operation.arity != 2:
        return None
    left, right = stored(first, READ), stored(second, READ)
    if span_of(left).rank != 1 or span_of(right).rank != 1:
        return None
    locate(&column, span_of(left), (slice(None), None))
    found = tape.record(operation, view_of(left, column.span), right, None, place, LARGE)
    return on(found, place)


cdef total(Operation operation, tensor, axis, dict named, Py_ssize_t place):
    cdef int known = 0
    keepdims = False
    if named:
        known = (axis is MISSING and "axis" in named) + ("keepdims" in named)
        axis, keepdims = named.get("axis", axis), named.get("keepdims", False)
    if type(tensor) is not Tensor or len(named) != known or type(keepdims) is not bool:
        return None
    found = (
        tape.reduced(operation, operand(tensor), None if axis is MISSING else axis, keepdims, place)
    )
    return on(found, place)


cdef enum Way:
    CALL, OUTER, TOTAL, DOT

cdef dict WAYS = {"__call__": CALL, "outer": OUTER, "total": TOTAL, "dot": DOT}


cdef answer(int way, Operation operation, how, first, second, third, dict named):
    """A recorded call's result, or `None`. `how` is NumPy's function."""
    cdef Py_ssize_t place = hot_place(False)
    if not place or operation is None or first is MISSING:
        return None
    found = attempted(way, operation, first, second, third, named, place)
    if found is None or not (named or third is not MISSING or way == TOTAL and second is not MISSING):
        return noted(found, how, first, second, place)
    return recorder.called(found, how, given_of(first, second, third, ()), named, place)


cdef attempted(int way, Operation operation, first, second, third, dict named, Py_ssize_t place):
    if way == CALL:
        return None if named else called(operation, first, second, third, place)
    if third is not MISSING:
        return None
    if way == TOTAL:
        return total(operation, first, second, named, place)
    if named:
        return None
    if way == OUTER:
        return outer(operation, first, second, place)
    return multiplied(first, second, place, True)


cdef tuple given_of(first, second, third, tuple rest):
    if third is not MISSING:
        return (first, second, third, *rest)
    return () if first is MISSING else (first,) if second is MISSING else (first, second)


def function(general, str way, ufunc):
    """A function whose plainest hot calls are answered in one way, by a ufunc's loops."""
    cdef Operation operation = OPERATIONS[ufunc]
    cdef int number = WAYS[way]
    how = getattr(np, general.__name__)

    def call(first=MISSING, second=MISSING, third=MISSING, /, *rest, **named):
        found = None if rest else answer(number, operation, how, first, second, third, named)
        return general(*given_of(first, second, third, rest), **named) if found is None else found

    return functools.update_wrapper(call, general)


def ufunc_method(general, str way):
    """The same for a method of an object that has one of NumPy's ufuncs as `_numpy`."""
    cdef int number = WAYS.get(way, -1)
    cdef dict known = {}

    def method(self, first=MISSING, second=MISSING, third=MISSING, /, *rest, **named):
        operation = known.get(self)
        if operation is None:
            operation = known[self] = OPERATIONS.get(self._numpy)
        found = None
        if not rest and operation is not None:
            how = (<Operation>operation).function
            how = how if number == CALL else how.outer
            found = answer(number, <Operation>operation, how, first, second, third, named)
        if found is not None:
            return found
        return general(self, *given_of(first, second, third, rest), **named)

    return general if number < 0 else functools.update_wrapper(method, general)


cdef protocol(general):
    """`__array_ufunc__`, through which the operators of NumPy's scalars come."""
    cdef dict symbols = (
        {UFUNCS[symbol]: symbol for symbol in range(numbers.ADD, numbers.DIVIDE + 1)}
    )

    def method(self, ufunc, how, first=MISSING, second=MISSING, /, *rest, **named):
        cdef Py_ssize_t place = hot_place(False)
        found = None
        if place and not rest and not named and how == "__call__":
            symbol = symbols.get(ufunc) if second is self and first is not self else None
            if symbol is not None:
                found = applied(symbol, first, second, place)
            else:
                found = answer(CALL, OPERATIONS.get(ufunc), ufunc, first, second, MISSING, named)
        if found is not None:
            return found
        return general(self, ufunc, how, *given_of(first, second, MISSING, ()), *rest, **named)

    return functools.update_wrapper(method, general)
