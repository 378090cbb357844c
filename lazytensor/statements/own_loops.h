/* Inner loops for what NumPy offers none for: widening conversions, `where`, and masks. */

#include <numpy/ndarraytypes.h>

typedef void (*lt_inner)(char** data, npy_intp* count, npy_intp* strides, void* extra);

#define LT_AT(type, k, stride) ((type*)(at##k + i * (npy_intp)(stride)))
#define LT_LOOP(name) static void name(char** data, npy_intp* count, npy_intp* strides, void* extra)

/* Each source: its code, its C type, and the value of its element `x`. */
#define LT_SOURCES(X) X(BOOL, npy_bool, x != 0) X(BYTE, npy_byte, x) X(UBYTE, npy_ubyte, x) \
    X(SHORT, npy_short, x) X(USHORT, npy_ushort, x) X(INT, npy_int, x) X(UINT, npy_uint, x) \
    X(LONG, npy_long, x) X(LONGLONG, npy_longlong, x) X(FLOAT, npy_float, x) X(DOUBLE, npy_double, x)

/* A complex target has two parts, of which the second is zero. */
#define LT_CONVERTER(name, from, value, to, parts) LT_LOOP(name) { \
    char *__restrict at0 = data[0], *__restrict at1 = data[1]; \
    const npy_intp n = *count, step = strides[0], out = strides[1]; \
    if (step == sizeof(from) && out == sizeof(to) && parts == 1) \
        for (npy_intp i = 0; i < n; i++) { \
            const from x = *LT_AT(from, 0, sizeof(from)); \
            *LT_AT(to, 1, sizeof(to)) = value; \
        } \
    else \
        for (npy_intp i = 0; i < n; i++) { \
            const from x = *LT_AT(from, 0, step); \
            LT_AT(to, 1, out)[parts - 1] = 0; \
            LT_AT(to, 1, out)[0] = value; \
        } \
}
#define LT_CONVERTERS(code, from, value) \
    LT_CONVERTER(lt_##code##_whole, from, value, npy_int64, 1) \
    LT_CONVERTER(lt_##code##_float, from, value, npy_float, 1) \
    LT_CONVERTER(lt_##code##_double, from, value, npy_double, 1) \
    LT_CONVERTER(lt_##code##_complex, from, value, npy_double, 2)
LT_SOURCES(LT_CONVERTERS)

static inline lt_inner lt_converter(int source, int target) {
#define LT_CASE(code, from, value) case NPY_##code: return \
    target == NPY_INT64 ? lt_##code##_whole : target == NPY_FLOAT ? lt_##code##_float : \
    target == NPY_DOUBLE ? lt_##code##_double : target == NPY_CDOUBLE ? lt_##code##_complex : NULL;
    switch (source) { LT_SOURCES(LT_CASE) }
    return NULL;
}

/* A branch would be mispredicted, so words are masked. */
#define LT_CHOOSER(word) LT_LOOP(lt_choose_##word) { \
    char *at0 = data[0], *at1 = data[1], *at2 = data[2], *at3 = data[3]; \
    const npy_intp n = *count, a = strides[0], b = strides[1], c = strides[2], d = strides[3]; \
    for (npy_intp i = 0; i < n; i++) { \
        const word mask = -(word)(*LT_AT(char, 0, a) != 0); \
        *LT_AT(word, 3, d) = (*LT_AT(word, 1, b) & mask) | (*LT_AT(word, 2, c) & ~mask); \
    } \
}
LT_CHOOSER(npy_uint8) LT_CHOOSER(npy_uint16) LT_CHOOSER(npy_uint32) LT_CHOOSER(npy_uint64)

static inline lt_inner lt_chooser(int size) {
    return size == 1 ? lt_choose_npy_uint8 : size == 2 ? lt_choose_npy_uint16 :
        size == 4 ? lt_choose_npy_uint32 : size == 8 ? lt_choose_npy_uint64 : NULL;
}

/* Up to 64 bytes of a mask, as a bit each. */
static inline npy_uint64 lt_bits_of(const char* mask, npy_intp count) {
    const npy_uint64 low = 0x7f7f7f7f7f7f7f7f;
    npy_uint64 words[8], any = 0, bits = 0;
    if (count < 64 || !PY_LITTLE_ENDIAN) {
        for (npy_intp k = 0; k < count; k++) bits |= (npy_uint64)(mask[k] != 0) << k;
        return bits;
    }
    memcpy(words, mask, 64);
    for (int k = 0; k < 8; k++) any |= words[k];
    /* The sum sets the top bit of each byte that isn't 0, and the product gathers those bits. */
    for (int k = 0; any && k < 8; k++)
        bits |= ((((words[k] & low) + low) | words[k]) & ~low) * 0x0002040810204081 >> 56 << 8 * k;
    return bits;
}

#ifdef _MSC_VER
#include <intrin.h>
static inline int lt_lowest(npy_uint64 bits) {
    unsigned long k;
    _BitScanForward64(&k, bits);
    return k;
}
#else
#define lt_lowest __builtin_ctzll
#endif
