from numpy cimport npy_intp

cdef extern from *:
    """
    #include <fenv.h>
    #define LT_FAULTS (FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID)
    /* The flags that are set, numbered as NumPy's. It clears them. */
    static inline int lt_faults(void) {
        const int set = fetestexcept(LT_FAULTS);
        if (!set) return 0;
        feclearexcept(LT_FAULTS);
        return (set & FE_DIVBYZERO ? 1 : 0) + (set & FE_OVERFLOW ? 2 : 0)
            + (set & FE_UNDERFLOW ? 4 : 0) + (set & FE_INVALID ? 8 : 0);
    }
    """
    int faults "lt_faults" () noexcept

cdef enum:
    MOST_RANK = 6
    MOST_STEPS = 48
    MOST_WINDOWS = 2 * MOST_STEPS + 2
    # A tile of this many elements of every live step stays in the first cache.
    TILE = 1024

ctypedef void (*Inner)(char** data, npy_intp* count, npy_intp* strides, void* extra) noexcept
ctypedef void (*Kernel)(
    char** data, npy_intp* across, npy_intp* along, npy_intp rows, npy_intp count
) noexcept


cdef struct Step:
    Inner function
    void* extra
    int arity, itemsize, serial
    int operands[3]  # An earlier step's number, or the complement of a window's.
    bint can_fault
    int slot  # Where its tile is kept.
    int faults, watched  # The floating-point flags that it has raised, and those that warn.


cdef struct Nest:
    # Window 0 is written. Each has a stride of 0 along the axes that it is broadcast over.
    int rank, windows, steps
    npy_intp shape[MOST_RANK]
    char* data[MOST_WINDOWS]
    npy_intp itemsizes[MOST_WINDOWS]
    npy_intp strides[MOST_RANK][MOST_WINDOWS]
    Step step[MOST_STEPS + 1]
    # If this is set, the last step folds into window 0, which has `totals` elements that start so.
    char* start
    npy_intp totals
    bint compiles
    bint in_place  # Another window is the same as window 0.


cdef void merge_axes(Nest* nest) noexcept
cdef void interpret(Nest* nest) noexcept
cdef bint launch(Nest* nest, Kernel kernel, int watched) noexcept
