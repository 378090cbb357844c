# The C types of course.py, which runs unchanged without them.

cimport cython

cdef Py_ssize_t _RUNS_APART
cdef list _raised


cdef class Course:
    cdef public object platform, _faults, _fault
    cdef public list actions, _inputs, _outputs, _at_start
    cdef public dict _constants
    cdef public bint _built, _is_light, _allocates_late
    cdef public Py_ssize_t _harmless
    cdef list _launches
    cdef Py_ssize_t _runs

    @cython.locals(k=Py_ssize_t, slots=list)
    cdef dict _memory(self, inputs)
