# primitives.py, for when core.py is compiled and so has no frames of its own.

cdef extern from "Python.h":
    """
    /* Where Cython would add a frame of its own to a traceback, ours are dropped instead. It is
       done only in the functions that users call, none of which may have a `with`: that needs a frame. */
    #include <traceback.h>
    static inline int lt_shorten(PyFrameObject* frame, const char* name) {
        PyObject *kind, *error, *frames, *module;
        const char* last = strrchr(name, '.');
        int is_outermost = strstr(name, ".lane.") || (last && !strcmp(last, ".call"));
        if (!is_outermost || !PyErr_Occurred()) return PyTraceBack_Here(frame);
        PyErr_Fetch(&kind, &error, &frames);
        PyErr_NormalizeException(&kind, &error, &frames);
        PyException_SetTraceback(error, frames ? frames : Py_None);
        Py_XDECREF(frames);
        if ((module = PyImport_ImportModule("lazytensor.runtime.tracebacks"))) {
            Py_XDECREF(PyObject_CallMethod(module, "shorten", "(O)", error));
            Py_DECREF(module);
        }
        /* An interrupt that arrives meanwhile takes the error's place. */
        if (!PyErr_Occurred()) return PyErr_Restore(kind, error, PyException_GetTraceback(error)), 0;
        Py_DECREF(kind);
        Py_DECREF(error);
        return 0;
    }
    #define PyTraceBack_Here(frame) lt_shorten(frame, funcname)

    static inline PyObject* lt_caller(void) {
        PyFrameObject* frame = PyEval_GetFrame();
        return Py_NewRef(frame ? (PyObject*)frame : Py_None);
    }
    static inline Py_ssize_t lt_position(void) {
        PyFrameObject* frame = PyEval_GetFrame();
        if (!frame) return 2;
        PyCodeObject* code = PyFrame_GetCode(frame);
        Py_DECREF(code);
        return (Py_ssize_t)code + PyFrame_GetLasti(frame);
    }

    #include <numpy/ndarraytypes.h>
    static inline Py_ssize_t lt_extent(PyObject* array, int from_end) {
        int axis = PyArray_NDIM((PyArrayObject*)array) - from_end;
        return axis < 0 ? 1 : PyArray_DIM((PyArrayObject*)array, axis);
    }
    static inline double lt_spread(PyObject* first, PyObject* second) {
        int rank = Py_MAX(PyArray_NDIM((PyArrayObject*)first), PyArray_NDIM((PyArrayObject*)second));
        double size = 1;
        for (int k = 1; k <= rank; k++) size *= Py_MAX(lt_extent(first, k), lt_extent(second, k));
        return size;
    }
    #define lt_clamped(integer) PyNumber_AsSsize_t(integer, NULL)
    #define lt_reference(item) PyWeakref_NewRef(item, NULL)
    #define lt_rank(array) PyArray_NDIM((PyArrayObject*)(array))
    #define lt_size(array) ((Py_ssize_t)lt_spread(array, array))
    #define lt_last_extent(array) lt_extent(array, 1)
    static inline PyObject* lt_blank(PyObject* base, PyObject* kind) {
        static PyObject* nothing;
        if (!nothing && !(nothing = PyTuple_New(0))) return NULL;
        return ((PyTypeObject*)base)->tp_new((PyTypeObject*)kind, nothing, NULL);
    }
    """
    object caller "lt_caller" ()
    Py_ssize_t position "lt_position" ()
    object blank "lt_blank" (object base, object kind)
    Py_ssize_t clamped "lt_clamped" (object integer) except? -1
    object reference "lt_reference" (object item)
    Py_ssize_t rank "lt_rank" (object array)
    Py_ssize_t size "lt_size" (object array)
    Py_ssize_t last_extent "lt_last_extent" (object array)
    double spread "lt_spread" (object first, object second)
    unsigned long thread "PyThread_get_thread_ident" ()
