from .nest cimport Nest


cdef list run(Nest* nest)
