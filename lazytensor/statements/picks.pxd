from .views cimport Span


cdef picked(Span source, Span key, Py_ssize_t most)
cdef bint placed(Span target, Span mask, Span values) noexcept
