# The C types of journal.py, which runs unchanged without them.

cimport cython

ctypedef Py_ssize_t word

cdef word _WIDTH, _KIND_BITS, _PAIR, _RERUN, _KINDS, _ROW_BITS


@cython.final
cdef class Epoch:
    cdef public word start, count, tabled, due, work, between, attached, last_kept
    cdef public dict kept, given
    cdef public list hows, sites
    cdef word _rerun_at
    cdef object _table
    cdef list _reruns
    cdef word[::1] _words

    cpdef _grow(self, word rows)

    @cython.locals(row=word, at=size_t)
    cpdef word add(self, word kind, how, site, word run, word first, word second, word extra) except -1

    @cython.locals(count=word, first=word, k=word)
    cpdef word join(self, word kind, how, site, word run, list operands) except -1

    @cython.locals(step=word, entry=word)
    cpdef word rerun(self, table, word time, list operands, word work) except -1

    @cython.locals(at=word, k=word, entry=word, row=word, after=word, size=word)
    cdef word _index(self, word step) except? -1

    @cython.locals(row=word, pair=word, first=word, second=word, head=word, place=word, operands=list)
    cpdef tuple row(self, word step, bint is_whole=*)

    @cython.locals(step=word, row=word, found=list)
    cpdef list steps_at(self, site)

    @cython.locals(marks=bytearray, at=word, row=word, column=word, source=word)
    cpdef bytearray ancestry(self, steps)

    @cython.locals(given=list, k=word, place=word)
    cdef _mark_table(self, bytearray marks, word at, list rows)


cdef class Head:
    cdef public Epoch epoch
    cdef public word credit
    cdef public bint is_paused
