# Makes and frees tensors, which in Python takes longer than NumPy takes for an op on scalars.


cdef void release(PyObject* self) noexcept:
    """Free a tensor, or keep it for reuse, with its scalar, if it has never had a cell."""
    global spare_count
    cdef bint is_plain = self.ob_type == <PyTypeObject*>Tensor and not has_weakrefs(self)
    if is_plain and (<Core>self)._fields is None:
        Py_SET_REFCNT(self, 1)
        if (<Core>self)._term is not None or type((<Core>self)._array) is ndarray:
            (<Core>self)._array = (<Core>self)._term = (<Core>self)._memory = None
        if spare_count < SPARES:
            # A collector that has found it to be garbage would clear it, though it be used again.
            PyObject_GC_UnTrack(self)
            spares[spare_count] = self
            spare_count += 1
            return
        Py_SET_REFCNT(self, 0)
    free(self, <PyTypeObject*>Tensor)


cdef inline Core blank(Py_ssize_t place, npy_intp size):
    global spare_count
    cdef Core tensor
    if spare_count:
        spare_count -= 1
        tensor = <Core>spares[spare_count]
        Py_SET_REFCNT(<PyObject*>tensor, 1)
        PyObject_GC_Track(<PyObject*>tensor)
    else:
        tensor = Core.__new__(Tensor)
    tensor._place, tensor._size, tensor._step = place, size, 0
    return tensor


cdef inline Core on_element(int code, char* bits, Py_ssize_t place):
    cdef Core tensor = blank(place, 1)
    tensor._array = numbers.boxed(code, bits, <object><PyObject*>tensor._array)
    return tensor


cdef Core on(value, Py_ssize_t place):
    """A tensor on a term, a view, a new array or a scalar. `None` gives `None`."""
    cdef Core tensor
    if value is None:
        return None
    if type(value) is Term or type(value) is View:
        tensor = (
            blank(place, (<Term>value).size if type(value) is Term else size_of(span_of(value)))
        )
        tensor._array, tensor._term = None, value
    else:
        tensor = blank(place, cnp.PyArray_SIZE(<ndarray>value) if type(value) is ndarray else 1)
        tensor._array = value
    return tensor


cdef inline noted(Core result, how, first, second, Py_ssize_t place):
    """The result of a function of one or two operands, once it is recorded. `None` gives `None`."""
    if result is None:
        return None
    cdef bint is_plain = PyFloat_Check(result._array) and isfinite(PyFloat_AS_DOUBLE(result._array))
    if is_plain and is_unrecorded(place):
        return result
    return recorder.checked(result, how, first, second, place)


cdef inline held(Core tensor, int access):
    """A tensor's scalar, array, view or term, or `None` unless hot work has that access to it."""
    if tensor._memory is not None:
        if tensor._memory.thread != thread:
            tensor._memory.thread = 0
        if tensor._memory.access < access:
            return None
    return tensor._array if tensor._term is None else tensor._term


cdef inline operand(value):
    """What stands for a small tensor, and any other value but a view or a term as it is."""
    if type(value) is Tensor:
        return held(<Core>value, READ) if (<Core>value)._size < LARGE else None
    return value


cdef inline stored(value, int access):
    """A tensor's array or view, if it has one."""
    if type((<Core>value)._term) is Term:
        computed(<Core>value)
    return held(<Core>value, access)


cdef inline bint is_tensor(value) noexcept:
    return PyObject_TypeCheck(value, <PyTypeObject*>Tensor)


cdef inline bint is_array(value) noexcept:
    return type(value) is View or type(value) is Term or type(value) is ndarray
