"""Runs a statement's steps over strided windows, a tile at a time or by a compiled kernel."""

from libc.string cimport memcpy

cdef enum:
    # The padding keeps tiles apart in the cache's sets, and tells NumPy that none overlap.
    SLOT_BYTES = 16 * TILE + 192
    SPARE = MOST_STEPS + 1

# The GIL is held throughout, so one set of tiles serves every thread.
cdef char memory[(SPARE + 5) * SLOT_BYTES]
cdef char* tiles = memory + (64 - <size_t>&memory[0] % 64)


cdef void merge_axes(Nest* nest) noexcept:
    """Leave as few axes as the strides allow, but two at least."""
    cdef int axis, k, rank = 0
    cdef bint merges
    for axis in range(nest.rank):
        if nest.shape[axis] == 1:
            continue
        merges = rank > 0
        for k in range(nest.windows if merges else 0):
            merges &= nest.strides[rank - 1][k] == nest.strides[axis][k] * nest.shape[axis]
        if merges:
            nest.shape[rank - 1] *= nest.shape[axis]
        else:
            nest.shape[rank] = nest.shape[axis]
            rank += 1
        for k in range(nest.windows):
            nest.strides[rank - 1][k] = nest.strides[axis][k]
    if rank < 2:
        nest.shape[1], nest.shape[0] = nest.shape[0] if rank else 1, 1
        for k in range(nest.windows):
            nest.strides[1][k], nest.strides[0][k] = nest.strides[0][k] if rank else 0, 0
    nest.rank = max(rank, 2)


cdef void interpret(Nest* nest) noexcept:
    """Run NumPy's loops, noting each one's faults."""
    faults()
    sweep(nest, NULL, 0)


cdef bint launch(Nest* nest, Kernel kernel, int watched) noexcept:
    """Run a kernel, and say whether that was all. A fault needs `interpret`, to say whose it is."""
    faults()
    sweep(nest, kernel, watched)
    return nest.in_place or not faults() & watched


cdef void sweep(Nest* nest, Kernel kernel, int watched) noexcept:
    cdef npy_intp position[MOST_RANK]
    cdef char* plane[MOST_WINDOWS]
    cdef int axis, k, outer = nest.rank - 2
    cdef npy_intp size = nest.itemsizes[0]
    if nest.start:
        copy(nest.data[0], 0, size, nest.start, 0, 0, 1, nest.totals, size)
    for k in range(nest.windows):
        plane[k] = nest.data[k]
    for axis in range(outer):
        position[axis] = 0
    while True:
        if kernel and not nest.in_place:
            across, along = nest.strides[outer], nest.strides[outer + 1]
            kernel(plane, across, along, nest.shape[outer], nest.shape[outer + 1])
        else:
            by_tiles(nest, plane, kernel, watched)
        axis = outer - 1
        while axis >= 0 and position[axis] == nest.shape[axis] - 1:
            for k in range(nest.windows):
                plane[k] -= position[axis] * nest.strides[axis][k]
            position[axis] = 0
            axis -= 1
        if axis < 0:
            return
        position[axis] += 1
        for k in range(nest.windows):
            plane[k] += nest.strides[axis][k]


cdef void by_tiles(Nest* nest, char** plane, Kernel kernel, int watched) noexcept:
    """The last two axes. A tile is part of a long row, or several short rows."""
    cdef npy_intp* across = nest.strides[nest.rank - 2]
    cdef npy_intp* along = nest.strides[nest.rank - 1]
    cdef npy_intp height = nest.shape[nest.rank - 2], width = nest.shape[nest.rank - 1]
    # One step keeps no tile, and a sum of a whole row is then NumPy's to the last bit.
    cdef npy_intp most = width if nest.steps <= 1 and not kernel else TILE
    cdef npy_intp tall = 1 if height == 1 or 8 * width > TILE else TILE // width
    cdef npy_intp row = 0, column, rows, count
    cdef char* at[MOST_WINDOWS]
    cdef int k
    while row < height:
        rows, column = min(tall, height - row), 0
        while column < width:
            count = min(most, width - column)
            for k in range(nest.windows):
                at[k] = plane[k] + row * across[k] + column * along[k]
            if not (kernel and staged(nest, at, rows, count, kernel, watched)):
                run_steps(nest, at, rows, count)
            column += count
        row += rows


cdef bint staged(
    Nest* nest, char** at, npy_intp rows, npy_intp count, Kernel kernel, int watched
) noexcept:
    """Run a kernel on one tile, and store it unless it has a fault, whose operands must stay."""
    cdef npy_intp* across = nest.strides[nest.rank - 2]
    cdef npy_intp* along = nest.strides[nest.rank - 1]
    cdef npy_intp size = nest.itemsizes[0], own_across = across[0], own_along = along[0]
    cdef char* target = at[0]
    at[0], across[0], along[0] = tiles, count * size, size
    kernel(at, across, along, rows, count)
    at[0], across[0], along[0] = target, own_across, own_along
    if faults() & watched:
        return False
    copy(target, own_across, own_along, tiles, count * size, size, rows, count, size)
    return True


cdef void run_steps(Nest* nest, char** at, npy_intp rows, npy_intp count) noexcept:
    cdef npy_intp* across = nest.strides[nest.rank - 2]
    cdef npy_intp* along = nest.strides[nest.rank - 1]
    cdef npy_intp strides[4]
    cdef char* data[4]
    cdef npy_intp size, total = rows * count
    cdef int j, k, number
    cdef bint direct = False
    cdef Step* step = NULL
    if not nest.steps:
        copy(at[0], across[0], along[0], at[1], across[1], along[1], rows, count, nest.itemsizes[0])
        return
    for number in range(nest.steps):
        step = &nest.step[number]
        if nest.start and number == nest.steps - 1:
            fold_rows(nest, step, at, rows, count)
            return
        for j in range(step.arity):
            k = ~step.operands[j]
            if k < 0:
                data[j], strides[j] = (
                    tiles + nest.step[~k].slot * SLOT_BYTES, nest.step[~k].itemsize
                )
            elif rows == 1 or across[k] == count * along[k]:
                data[j], strides[j] = at[k], along[k]
            else:
                size = nest.itemsizes[k]
                data[j], strides[j] = tiles + (SPARE + j) * SLOT_BYTES, size
                copy(data[j], count * size, size, at[k], across[k], along[k], rows, count, size)
        direct = number == nest.steps - 1 and (rows == 1 or across[0] == count * along[0])
        data[step.arity] = at[0] if direct else tiles + step.slot * SLOT_BYTES
        strides[step.arity] = along[0] if direct else step.itemsize
        step.function(data, &total, strides, step.extra)
        if step.can_fault:
            step.faults |= faults()
    if not direct:
        size = step.itemsize
        tile = tiles + step.slot * SLOT_BYTES
        copy(at[0], across[0], along[0], tile, count * size, size, rows, count, size)


cdef void fold_rows(Nest* nest, Step* step, char** at, npy_intp rows, npy_intp count) noexcept:
    """Combine each row of a tile with the target, in turn, as NumPy's reductions do."""
    cdef npy_intp* across = nest.strides[nest.rank - 2]
    cdef npy_intp* along = nest.strides[nest.rank - 1]
    cdef int k = ~step.operands[1]
    cdef char* terms = at[k] if k >= 0 else tiles + nest.step[~k].slot * SLOT_BYTES
    cdef npy_intp row, gap = across[k] if k >= 0 else count * step.itemsize
    cdef npy_intp strides[3]
    cdef char* data[3]
    strides[0], strides[1], strides[2] = along[0], along[k] if k >= 0 else step.itemsize, along[0]
    for row in range(rows):
        data[0] = data[2] = at[0] + row * across[0]
        data[1] = terms + row * gap
        step.function(data, &count, strides, step.extra)
    step.faults |= faults()


cdef inline void copy_row(
    char* to, npy_intp to_step, char* source, npy_intp step, npy_intp count, size_t size
) noexcept:
    cdef npy_intp k
    if to_step == step == <npy_intp>size and count > 4:
        memcpy(to, source, count * size)
    elif to_step == <npy_intp>size and step == 0:
        for k in range(count):
            memcpy(to + k * size, source, size)
    else:
        for k in range(count):
            memcpy(to + k * to_step, source + k * step, size)


cdef void copy(
    char* to, npy_intp to_across, npy_intp to_along, char* source, npy_intp across, npy_intp along,
    npy_intp rows, npy_intp count, npy_intp size,
) noexcept:
    # The C compiler makes a loop for each constant size.
    for _ in range(rows):
        if size == 8:
            copy_row(to, to_along, source, along, count, 8)
        elif size == 4:
            copy_row(to, to_along, source, along, count, 4)
        elif size == 16:
            copy_row(to, to_along, source, along, count, 16)
        elif size == 2:
            copy_row(to, to_along, source, along, count, 2)
        else:
            copy_row(to, to_along, source, along, count, 1)
        to, source = to + to_across, source + across
