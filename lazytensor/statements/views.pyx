"""Views of NumPy's arrays that cost less to make than its own, which most never become."""

cimport cython
from cpython.ref cimport Py_INCREF

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    """
    #define lt_view(array, rank, shape, strides, data) PyArray_NewFromDescr( \
        &PyArray_Type, (PyArray_Descr*)Py_NewRef(PyArray_DESCR(array)), rank, shape, strides, \
        data, PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, NULL)
    """
    ndarray new_view "lt_view" (ndarray, int, npy_intp*, npy_intp*, char*)
    int PyArray_SetBaseObject(ndarray array, object base) except -1


@cython.no_gc
@cython.freelist(32)
cdef class View:
    @property
    def shape(self):
        return tuple([self.extents[axis] for axis in range(self.rank)])

    @property
    def dtype(self):
        return self.owner.descr


cdef View view_of(source, Span span):
    """Some of the elements of an array or of another view."""
    cdef View view = View.__new__(View)
    cdef int axis
    view.owner, view.data, view.rank = owner_of(source), span.data, span.rank
    for axis in range(span.rank):
        view.extents[axis], view.strides[axis] = span.extents[axis], span.strides[axis]
    return view


cdef ndarray array_of(View view):
    array = new_view(view.owner, view.rank, view.extents, view.strides, view.data)
    Py_INCREF(view.owner)
    PyArray_SetBaseObject(array, view.owner)
    return array
