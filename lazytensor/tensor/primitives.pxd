# primitives.py, for when core.py is compiled and so has no frames of its own.

cdef extern from "Python.h":
    """
    static inline PyObject* lt_caller(int depth) {
        PyFrameObject* frame = PyEval_GetFrame();
        Py_XINCREF(frame);
        for (; frame && depth > 0; depth--) Py_SETREF(frame, PyFrame_GetBack(frame));
        return frame ? (PyObject*)frame : Py_NewRef(Py_None);
    }
    static inline Py_ssize_t lt_position(int depth) {
        PyObject* frame = lt_caller(depth);
        Py_ssize_t key = 2;
        if (frame != Py_None) {
            PyCodeObject* code = PyFrame_GetCode((PyFrameObject*)frame);
            key = (Py_ssize_t)code + PyFrame_GetLasti((PyFrameObject*)frame);
            Py_DECREF(code);
        }
        Py_DECREF(frame);
        return key;
    }
    #define lt_blank(base, kind) ((PyTypeObject*)(base))->tp_new((PyTypeObject*)(kind), 0, 0)
    """
    object caller "lt_caller" (int depth)
    Py_ssize_t position "lt_position" (int depth)
    object blank "lt_blank" (object base, object kind)
    unsigned long thread "PyThread_get_thread_ident" ()
