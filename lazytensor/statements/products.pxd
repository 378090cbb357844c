from .numbers cimport Number
from .views cimport Span


cdef product(Span left, Span right, Number* number)
