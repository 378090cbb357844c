/* What lane.pyx needs of CPython's insides: the running instruction, and a type's slots. */

#include <Python.h>
#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

/* The same key as `primitives.position`, without making an object of the frame. */
static inline Py_ssize_t lt_instruction(PyThreadState* thread) {
#if PY_VERSION_HEX < 0x030D0000
    struct _PyInterpreterFrame* frame = thread->cframe->current_frame;
#else
    struct _PyInterpreterFrame* frame = thread->current_frame;
#endif
    if (!frame) return 2;
#if PY_VERSION_HEX < 0x030C0000
    return (Py_ssize_t)frame->f_code + 2 * _PyInterpreterFrame_LASTI(frame);
#else
    PyObject* code = PyUnstable_InterpreterFrame_GetCode(frame);
    Py_DECREF(code);
    return (Py_ssize_t)code + PyUnstable_InterpreterFrame_GetLasti(frame);
#endif
}

static inline int lt_has_weakrefs(PyObject* self) {
    return *(PyObject**)((char*)self + Py_TYPE(self)->tp_weaklistoffset) != NULL;
}

/* Frees an instance of a class whose own `tp_dealloc` has been replaced. */
static void lt_free(PyObject* self, PyTypeObject* kind) {
    PyTypeObject* own = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    if (lt_has_weakrefs(self)) PyObject_ClearWeakRefs(self);
    kind->tp_clear(self);
    own->tp_free(self);
    Py_DECREF(own);
}

typedef PyObject* (*lt_operator)(PyObject* left, PyObject* right, int symbol);
static lt_operator lt_binary, lt_in_place, lt_unary;

/* In the order of `numbers.Symbol`. */
#define LT_BINARY(X) X(6, add) X(7, subtract) X(8, multiply) X(9, true_divide) X(10, floor_divide) \
    X(11, remainder) X(12, and) X(13, or) X(14, xor) X(15, lshift) X(16, rshift)
#define LT_UNARY(X) X(18, negative) X(19, positive) X(20, absolute) X(21, invert)

#define LT_SLOTS(k, name) \
    static PyObject* lt_##name(PyObject* a, PyObject* b) { return lt_binary(a, b, k); } \
    static PyObject* lt_inplace_##name(PyObject* a, PyObject* b) { return lt_in_place(a, b, k); }
#define LT_SLOT(k, name) static PyObject* lt_##name(PyObject* a) { return lt_unary(a, Py_None, k); }
LT_BINARY(LT_SLOTS)
LT_UNARY(LT_SLOT)

static PyObject* lt_power(PyObject* a, PyObject* b, PyObject* modulus) {
    return modulus == Py_None ? lt_binary(a, b, 17) : Py_NewRef(Py_NotImplemented);
}

typedef void* Slot;
typedef struct {
    Slot dealloc, compare, product, get, set, iterate, length, truth, real, index;
    Slot binary, in_place, unary;
} lt_slots;

static void lt_set_slots(PyTypeObject* kind, lt_slots slots) {
    PyNumberMethods* number = kind->tp_as_number;
    lt_binary = slots.binary, lt_in_place = slots.in_place, lt_unary = slots.unary;
#define LT_SET_BOTH(k, name) LT_SET(k, name) LT_SET(k, inplace_##name)
#define LT_SET(k, name) number->nb_##name = lt_##name;
    LT_BINARY(LT_SET_BOTH)
    LT_UNARY(LT_SET)
    number->nb_power = lt_power;
    number->nb_matrix_multiply = slots.product;
    number->nb_bool = slots.truth;
    number->nb_float = slots.real;
    number->nb_index = slots.index;
    kind->tp_dealloc = slots.dealloc;
    kind->tp_richcompare = slots.compare;
    kind->tp_iter = slots.iterate;
    kind->tp_as_mapping->mp_subscript = slots.get;
    kind->tp_as_mapping->mp_ass_subscript = slots.set;
    kind->tp_as_sequence->sq_length = slots.length;
}
