# The C types of journal.py, which runs unchanged without them.

cimport cython

ctypedef Py_ssize_t word

cdef word _WIDTH, _KIND_BITS, _PAIR


@cython.final
cdef class Epoch:
    cdef public word start, count, due, work, attached
    cdef public dict kept, given
    cdef public list hows, sites
    cdef object _table
    cdef word[::1] _words

    cpdef _grow(self, word rows)

    @cython.locals(row=word, at=size_t)
    cpdef word add(self, word kind, how, site, word run, word first, word second, word extra) except -1

    @cython.locals(count=word, first=word, k=word)
    cpdef word join(self, word kind, how, site, word run, list operands) except -1

    @cython.locals(kind=word, run=word, stride=word, places=list)
    cpdef stamp(self, list rows, list steps, word times)

    @cython.locals(marks=bytearray, last=word, row=word, column=word, source=word)
    cpdef bytearray ancestry(self, steps)

    @cython.locals(row=word, first=word, second=word, head=word, operands=list)
    cpdef tuple row(self, word step)


cdef class Head:
    cdef public Epoch epoch
    cdef public word credit
    cdef public bint is_paused
