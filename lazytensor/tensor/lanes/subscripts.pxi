# Reads and writes by integers, slices, masks and vectors of indices, and iteration.


cdef struct Part:
    Span span
    npy_intp extents[MOST_RANK]
    npy_intp strides[MOST_RANK]


cdef bint locate(Part* part, Span whole, key) noexcept:
    """Find the elements that a key picks, if it has only indices in range, slices and `None`."""
    cdef Py_ssize_t k, count = len(<tuple>key) if type(key) is tuple else 1, extent, stride
    cdef int64_t at
    cdef int axis = 0, rank = 0
    cdef PyObject* item
    part.span = whole
    part.span.extents, part.span.strides = part.extents, part.strides
    for k in range(count if whole.rank > 0 else 0):
        item = PyTuple_GET_ITEM(key, k) if type(key) is tuple else <PyObject*>key
        extent, stride = 1, 0
        if item != <PyObject*>None:
            if axis == whole.rank:
                return False
            extent, stride = whole.extents[axis], whole.strides[axis]
            axis += 1
            if type(<object>item) is not slice:
                if not whole_of(<object>item, &at) or not -extent <= at < extent:
                    return False
                part.span.data += (at + extent if at < 0 else at) * stride
                continue
            if not narrow(<PySliceObject*>item, &part.span.data, &extent, &stride):
                return False
        if rank + whole.rank - axis >= MOST_RANK:
            return False
        part.extents[rank], part.strides[rank] = extent, stride
        rank += 1
    for axis in range(axis, whole.rank):
        part.extents[rank], part.strides[rank] = whole.extents[axis], whole.strides[axis]
        rank += 1
    part.span.rank = rank
    return whole.rank > 0


cdef inline bint narrow(
    PySliceObject* key, char** data, Py_ssize_t* extent, Py_ssize_t* stride
) noexcept:
    cdef int64_t step = 1, first, last
    if key.step != <PyObject*>None and not whole_of(<object>key.step, &step):
        return False
    if step == 0 or not -(1 << 30) < step < 1 << 30:
        return False
    first = 0 if step > 0 else PY_SSIZE_T_MAX
    last = PY_SSIZE_T_MAX if step > 0 else PY_SSIZE_T_MIN
    if key.start != <PyObject*>None and not whole_of(<object>key.start, &first):
        return False
    if key.stop != <PyObject*>None and not whole_of(<object>key.stop, &last):
        return False
    cdef Py_ssize_t start = first, stop = last
    extent[0] = PySlice_AdjustIndices(extent[0], &start, &stop, step)
    if extent[0]:
        data[0] += start * stride[0]
        stride[0] *= step
    return True


cdef get_item(tensor, key):
    found = part_of(tensor, key, hot_place(True))
    return general["getitem"](tensor, key) if found is None else found


cdef inline part_of(tensor, key, Py_ssize_t place):
    cdef Part part
    cdef Core view
    if place and type(tensor) is Tensor:
        source = stored(tensor, READ)
        if not locate(&part, span_of(source), key):
            chosen = stored(key, READ) if type(key) is Tensor else None
            found = picked(span_of(source), span_of(chosen), LARGE)
            if found is not None:
                return noted(on(found, place), GETITEM, tensor, key, place)
        elif not part.span.rank:
            found = on_element(part.span.code, part.span.data, place)
            if is_unrecorded(place):
                return found
            return recorder.picked(<Core>found, <Core>tensor, view_of(source, part.span), place)
        elif size_of(part.span) < MOST_VIEWED:
            memory = (<Core>tensor)._memory or memory_of(<Core>tensor)
            if held(<Core>tensor, READ) is source:
                view = on(view_of(source, part.span), place)
                view._memory = memory
                return view
    return None


@cython.final
cdef class Items:
    """Steps along a tensor's first axis."""

    cdef object tensor
    cdef Py_ssize_t at, count

    def __iter__(self):
        return self

    def __next__(self):
        if self.at == self.count:
            raise StopIteration
        self.at += 1
        found = part_of(self.tensor, self.at - 1, hot_place(False))
        return next_item(self.tensor, self.at - 1) if found is None else found


cdef items(tensor):
    cdef Items found
    cdef Span span = span_of(stored(tensor, READ) if type(tensor) is Tensor else None)
    if span.rank < 1:
        return general["iter"](tensor)
    found = Items.__new__(Items)
    found.tensor, found.count = tensor, span.extents[0]
    return found


cdef int set_item(tensor, key, PyObject* given) except -1:
    cdef Part part
    if given == NULL:
        general["delitem"](tensor, key)
        return 0
    cdef Py_ssize_t place = hot_place(True)
    if place and type(tensor) is Tensor:
        if not journal.is_paused and is_array(stored(tensor, WRITE)):
            recorder.touch(<Core>tensor)
        target, value = stored(tensor, WRITE), operand(<object>given)
        if span_of(target).rank < 1 or not cnp.PyArray_ISWRITEABLE(owner_of(target)):
            pass
        elif locate(&part, span_of(target), key):
            if size_of(part.span) < LARGE and tape.assign(target, part.span, value, place):
                if part.span.rank or not is_unrecorded(place):
                    recorder.written(<Core>tensor, view_of(target, part.span), <object>given, place)
                elif (<Core>tensor)._memory is None:
                    (<Core>tensor)._step = 0
                else:
                    (<Core>tensor)._memory.note(0)
                return 0
        elif type(key) is Tensor and (<Core>key)._size < LARGE:
            mask = operand(key)
            if tape.assign_where(span_of(target), mask, value):
                recorder.stored(<Core>tensor, key, None, <object>given, place)
                return 0
    general["setitem"](tensor, key, <object>given)
    return 0
