"""Knows by their form the statements that have run before, and runs each by its kernel if any.

A form is the steps, and how each window moves along a row. All else is an argument.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize

from .loops cimport LOOPS
from .nest cimport MOST_STEPS, MOST_WINDOWS, Kernel, interpret, launch, merge_axes

from . import kernels

cdef enum:
    MOST_FORMS = 1024
    # In element-operations: the work that repays looking for a form, and a call of a loop.
    LEAST_WORK = 512
    CALL_WORK = 32

cdef dict FORMS = {}


@cython.final
@cython.no_gc
cdef class Form:
    cdef Kernel kernel
    cdef double rent, due
    cdef object request

    def review(self, bytes key):
        """Ask for the kernel, now that the form has done some more work without one."""
        if self.request is None:
            self.request = kernels.Request(*decoded(key))
        cdef size_t address = self.request.poll(self.rent)
        self.kernel, self.due = <Kernel>address, self.request.due


cdef list run(Nest* nest):
    """Run a nest, with no Python code. Give the calls to make afterwards, if there are any."""
    cdef double work = nest.steps
    cdef int k, watched = 0
    merge_axes(nest)
    for k in range(nest.rank):
        work *= nest.shape[k]
    # One loop over contiguous memory is as quick as a kernel.
    if not nest.compiles or work < LEAST_WORK or (nest.steps < 2 and nest.shape[0] == 1):
        interpret(nest)
        return None
    key = encoded(nest)
    cdef Form form = FORMS.get(key)
    if form is None:
        if len(FORMS) >= MOST_FORMS:
            # Dropping a kernel runs its library's finalizer.
            interpret(nest)
            return [(forget,)]
        form = FORMS[key] = Form.__new__(Form)
        form.due = kernels.FIRST_REVIEW
    for k in range(nest.steps):
        watched |= nest.step[k].watched
    if form.kernel == NULL or not launch(nest, form.kernel, watched):
        interpret(nest)
    if form.kernel == NULL:
        # Each row is copied into a tile, or folded, by a call of its own.
        form.rent += work + work / nest.shape[nest.rank - 1] * CALL_WORK
        if form.rent >= form.due:
            return [(form.review, key)]
    return None


def forget():
    """Drop every form, and so every kernel. Say how many there were."""
    count = len(FORMS)
    FORMS.clear()
    return count


cdef bytes encoded(Nest* nest):
    cdef short words[1 + MOST_WINDOWS + 4 * (MOST_STEPS + 1)]
    cdef int j, k, count = 1 + nest.windows
    cdef Py_ssize_t stride
    words[0] = nest.windows
    for k in range(nest.windows):
        # The target of a statement in place is a dense tile.
        stride = nest.itemsizes[0] if nest.in_place and not k else nest.strides[nest.rank - 1][k]
        words[1 + k] = 1 if stride == nest.itemsizes[k] else 2 if stride else 0
    for k in range(nest.steps):
        words[count] = nest.step[k].serial
        for j in range(nest.step[k].arity):
            words[count + 1 + j] = nest.step[k].operands[j]
        count += 1 + nest.step[k].arity
    return PyBytes_FromStringAndSize(<char*>words, 2 * count)


cdef tuple decoded(bytes key):
    words = memoryview(key).cast("h").tolist()
    moves, rest, steps = words[1 : 1 + words[0]], words[1 + words[0] :], []
    while rest:
        loop = LOOPS[rest[0]]
        steps.append((loop, rest[1 : 1 + len(loop.inputs)]))
        del rest[: 1 + len(loop.inputs)]
    return steps, moves
